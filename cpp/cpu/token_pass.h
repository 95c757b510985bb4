// All that the int8 transformer does to a token between two matrix products, in one pass:
// scale the product back, add its bias, apply GELU or add to the residual stream and normalise,
// and quantise for the next product.
#pragma once

#include "shared/numbers.h"

namespace rise::cpu {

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

  float token_scale(int64_t token) const { return token_scales ? token_scales[token] : 1; }
};

}  // namespace rise::cpu
