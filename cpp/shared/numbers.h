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

// NaN gives `low`, so that no index computed from it can stray.
template <class T>
constexpr T clamp(T value, T low, T high) {
  return value > low ? (value < high ? value : high) : low;
}

template <class To, class From>
RISE_SHARED To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// 2^x for x in 0..1, as a polynomial: its coefficients, the highest first.
constexpr float kPowerOfTwo[] = {0.0780245f, 0.2260672f, 0.6958335f, 0.9999252f};

constexpr float kLog2OfE = 1.44269504f, kLeastPower = -100;

// For powers from kLeastPower to 1, to 1e-4. Unlike the C library's, it vectorises.
RISE_SHARED float two_to_the(float power) {
#ifdef __CUDA_ARCH__
  return exp2f(power);
#else
  const int exponent = int(power + 127);
  float value = kPowerOfTwo[0];
  for (int i = 1; i < 4; ++i) value = value * (power + (127 - exponent)) + kPowerOfTwo[i];
  return value * bit_cast<float>(exponent << 23);
#endif
}

// e^-x for x >= 0, and never below 2^kLeastPower.
RISE_SHARED float decay(float x) { return two_to_the(clamp(x * -kLog2OfE, kLeastPower, 1.f)); }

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
