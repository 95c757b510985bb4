// All that a quantised transformer does to a token between two matrix products, in one pass:
// scale the product back, add its bias, apply GELU or add to the residual stream and normalise,
// and quantise for the next product.
#pragma once

#include <type_traits>

#include "shared/numbers.h"

namespace rise {

enum class Step { kNone, kGelu, kResidualNorm };

template <class Raw, class Out>
struct TokenPass {
  const Raw* raw;              // [tokens, width]
  const float* token_scales;   // [tokens], or null for ones
  const float* column_scales;  // [width]
  const float* bias;           // [width]
  float* stream;               // [tokens, width]; updated by kResidualNorm
  Out* out;                    // [tokens, width]
  float* out_scales;           // [tokens], or null to store values as they are
  int64_t tokens;
  int width;
  Step step;
  float norm_eps;

  RISE_SHARED float token_scale(int64_t token) const {
    return token_scales ? token_scales[token] : 1;
  }
};

// By Abramowitz and Stegun's 7.1.28: within 3e-7 of erf, and free of exponentials.
RISE_SHARED float gelu(float value) {
  const float x = fabsf(value) * 0.70710678f;
  float base = 0.0000430638f;
  base = base * x + 0.0002765672f;
  base = base * x + 0.0001520143f;
  base = base * x + 0.0092705272f;
  base = base * x + 0.0422820123f;
  base = base * x + 0.0705230784f;
  base = base * x + 1;
  base *= base;
  base *= base;
  base *= base;
#ifdef __CUDA_ARCH__
  const float tail = __fdividef(0.5f, base * base);
#else
  const float tail = 0.5f / (base * base);
#endif
  return value * (value > 0 ? 1 - tail : tail);
}

// What one unit of a quantised row stands for. A row that is not finite gets NaN, so that the
// fault is not rounded away.
template <class Out>
RISE_SHARED float quantisation_scale(float largest) {
  constexpr float kLimit = std::is_same_v<Out, Float8> ? 448 : 127;
  if (!(largest < INFINITY)) return NAN;
  return largest > 1e-30f ? largest / kLimit : 1;
}

}  // namespace rise
