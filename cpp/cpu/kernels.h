// The CPU kernels. Each returns when its outputs are written.
#pragma once

#include "cpu/attention.h"
#include "cpu/context.h"
#include "cpu/token_pass.h"
#include "shared/problems.h"

namespace rise::cpu {

template <class Feature>
void run(const Context&, const UnitRows<Feature, float>&);
void run(const Context&, const Split<float>&);
void run(const Context&, const Pick<float>&);
void run(const Context&, const Vote<float>&);
template <class Out>
void run(const Context&, const Upsample<Out>&);
void run(const Context&, const Diffuse<float>&);
void run(const Context&, const Crop&);
void run(const Context&, const Paste&);
void run(const Context&, const SmoothStart&);
void run(const Context&, const SmoothWeights&);
void run(const Context&, const SmoothRound&);
template <class Raw, class Out>
void run(const Context&, const TokenPass<Raw, Out>&);
void run(const Context&, const Attention<BFloat>&);  // needs AVX-512 BF16
void run(const Context&, const Attention<float>&);   // needs AVX2, and rounds to 13 bits

}  // namespace rise::cpu
