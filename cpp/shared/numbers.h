// Number formats, and the marker for code that the CPU and CUDA kernels share.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define RISE_SHARED __device__ __forceinline__
#else
#define RISE_SHARED inline
#endif

namespace rise {

struct Half {
  uint16_t bits;
};

struct BFloat {
  uint16_t bits;
};

struct Float8 {  // e4m3
  uint8_t bits;
};

// Rows that kernels stream are padded to this many elements, so that 16-byte loads stay aligned.
constexpr int kRowAlignment = 8;

constexpr int64_t ceil_div(int64_t count, int64_t step) { return (count + step - 1) / step; }
constexpr int64_t padded(int64_t count) { return ceil_div(count, kRowAlignment) * kRowAlignment; }

template <class T>
constexpr T clamp(T value, T low, T high) {
  return value < low ? low : (value > high ? high : value);
}

template <class To, class From>
RISE_SHARED To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

RISE_SHARED float to_float(float value) { return value; }
RISE_SHARED float to_float(int32_t value) { return value; }
RISE_SHARED float to_float(BFloat value) { return bit_cast<float>(uint32_t{value.bits} << 16); }

RISE_SHARED float to_float(Half value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  // Rebiasing the exponent by a product handles subnormals too, and vectorises at every level.
  const uint32_t magnitude = uint32_t{value.bits & 0x7fffu} << 13;
  const uint32_t rebiased = bit_cast<uint32_t>(bit_cast<float>(magnitude) * 0x1p112f);
  const uint32_t not_finite = magnitude >= 0x0f800000u ? 0x7f800000u : 0u;
  return bit_cast<float>(rebiased | not_finite | uint32_t{value.bits & 0x8000u} << 16);
#endif
}

}  // namespace rise
