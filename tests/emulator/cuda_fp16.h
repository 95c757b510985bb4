#pragma once

#include <cstring>

using __half = _Float16;

struct alignas(4) __half2 {
  __half x, y;
};

inline __half __float2half_rn(float value) { return __half(value); }
inline __half2 __half2half2(__half value) { return {value, value}; }
inline __half2 __float2half2_rn(float value) { return __half2half2(__half(value)); }
inline float __low2float(__half2 pair) { return pair.x; }
inline float __high2float(__half2 pair) { return pair.y; }
inline __half2 __hadd2(__half2 a, __half2 b) { return {__half(a.x + b.x), __half(a.y + b.y)}; }
inline __half2 __hge2(__half2 a, __half2 b) { return {__half(a.x >= b.x), __half(a.y >= b.y)}; }

inline unsigned short __half_as_ushort(__half value) {
  unsigned short bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline __half __ushort_as_half(unsigned short bits) {
  __half value;
  memcpy(&value, &bits, sizeof bits);
  return value;
}
