// From floats to whole numbers, in forms that vectorise and that do not hide a NaN.
#pragma once

#include <algorithm>

#include "shared/numbers.h"

namespace rise::cpu {

// Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
template <class Integer>
Integer nearest(float value) {
  return Integer(bit_cast<int32_t>(value + 0x1.8p23f));
}

// As integers, magnitudes order as floats do and NaN ranks highest.
inline float largest_magnitude(const float* row, int width, float so_far = 0) {
  int32_t largest = bit_cast<int32_t>(so_far);
  for (int c = 0; c < width; ++c)
    largest = std::max(largest, bit_cast<int32_t>(row[c]) & INT32_MAX);
  return bit_cast<float>(largest);
}

// What one unit stands for, if `largest` becomes `units`. Values that are not finite get NaN, so
// that the fault is not rounded away.
inline float quantisation_scale(float largest, int units) {
  if (!(largest < INFINITY)) return NAN;
  return largest > 1e-30f ? largest / units : 1;
}

}  // namespace rise::cpu
