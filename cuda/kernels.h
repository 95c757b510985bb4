// The CUDA kernels. Each is queued on the context's stream and returns at once, without waiting
// for the device or allocating on it. The caller makes the arrays' device current.
#pragma once

#include <cstdint>

#include "shared/problems.h"

namespace rise::cuda {

struct Context {
  static constexpr bool kWaits = false;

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
template <class Unit>
void run(const Context&, const Diffuse<Unit>&);
void run(const Context&, const Upsample<float>&);
void run(const Context&, const Upsample<uint8_t>&);
void run(const Context&, const Crop&);
void run(const Context&, const Paste&);
void run(const Context&, const SmoothStart&);
void run(const Context&, const SmoothWeights&);
void run(const Context&, const SmoothRound&);

// Multiplies tokens by a factor and rounds them to fp8, after a layer norm if asked.
struct ToFp8 {
  const Half* rows;  // [tokens, width]
  Float8* out;       // the same
  int64_t tokens;
  int width;
  float factor;
  bool normalise;
  float norm_eps;
};
void run(const Context&, const ToFp8&);

// Attention, multiplied by a factor and rounded to fp8. For compute capability 9.0 alone.
struct Attention {
  static constexpr int kHeadWidth = 64;

  const Half* qkv;  // [images, tokens, 3, heads, kHeadWidth]
  Float8* out;      // [images, tokens, heads, kHeadWidth]
  int images, tokens, heads;
  float factor;
};
void run(const Context&, const Attention&);

}  // namespace rise::cuda
