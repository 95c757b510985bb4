#pragma once

#include <algorithm>
#include <cmath>

#include "cuda_runtime.h"

using __nv_fp8x2_storage_t = uint16_t;
enum __nv_saturation_t { __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3 };

inline unsigned to_e4m3(float value) {
  if (std::isnan(value)) return 0x7f;
  const float size = std::min(std::fabs(value), 448.f);
  const int exponent = std::max(std::ilogb(size), -6);
  const int eighths = std::lrint(std::ldexp(size, 3 - exponent));
  return std::signbit(value) << 7 | ((exponent + 6) * 8 + eighths);
}

inline __nv_fp8x2_storage_t __nv_cvt_float2_to_fp8x2(float2 pair, __nv_saturation_t,
                                                     __nv_fp8_interpretation_t) {
  return to_e4m3(pair.x) | to_e4m3(pair.y) << 8;
}
