// The CPU kernels. Each returns when its outputs are written.
#pragma once

#include "cpu/context.h"
#include "shared/pick.h"
#include "shared/split.h"
#include "shared/token_pass.h"
#include "shared/unit_rows.h"
#include "shared/upsample.h"
#include "shared/vote.h"

namespace rise::cpu {

template <class Feature>
void run(const Context&, const UnitRows<Feature, float>&);
void run(const Context&, const Split<float>&);
void run(const Context&, const Pick<float>&);
void run(const Context&, const Vote<float>&);
template <class Out>
void run(const Context&, const Upsample<Out>&);
template <class Raw, class Out>
void run(const Context&, const TokenPass<Raw, Out>&);

// Softmax attention with heads of 64 channels, for processors with AVX-512 BF16.
struct Attention {
  static constexpr int kHeadWidth = 64;
  const BFloat* qkv;  // [images, tokens, 3, heads, kHeadWidth]
  BFloat* out;        // [images, tokens, heads, kHeadWidth]
  int images, tokens, heads;
};
void run(const Context&, const Attention&);

}  // namespace rise::cpu
