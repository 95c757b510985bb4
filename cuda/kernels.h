// The CUDA kernels. Each is queued on the context's stream and returns at once, without waiting
// for the device or allocating on it. The caller makes the arrays' device current.
#pragma once

#include <cstdint>

#include "shared/pick.h"
#include "shared/split.h"
#include "shared/token_pass.h"
#include "shared/unit_rows.h"
#include "shared/upsample.h"
#include "shared/vote.h"

namespace rise::cuda {

struct Context {
  uintptr_t stream;
};

// Throws, with the runtime's own words, where no device can be used.
int device_count();

template <class Feature, class Unit>
void run(const Context&, const UnitRows<Feature, Unit>&);
template <class Unit>
void run(const Context&, const Split<Unit>&);
template <class Unit>
void run(const Context&, const Pick<Unit>&);
template <class Unit>
void run(const Context&, const Vote<Unit>&);
template <class Out>
void run(const Context&, const Upsample<Out>&);
void run(const Context&, const TokenPass<BFloat, Float8>&);

}  // namespace rise::cuda
