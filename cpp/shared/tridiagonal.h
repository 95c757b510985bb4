// The top eigenpair of the small tridiagonal matrix that Lanczos builds.
#pragma once

#include "shared/numbers.h"

namespace rise {

struct Tridiagonal {
  const float* diagonal;  // [size]
  const float* beside;    // [size - 1], positive
  int size;
};

// Factors shift * I - T as L D L' and says whether it is positive definite: whether `shift`
// lies above every eigenvalue.
RISE_SHARED bool factor_below(const Tridiagonal& t, float shift, float* pivots) {
  float pivot = 1;
  for (int i = 0; i < t.size; ++i) {
    pivot = shift - t.diagonal[i] - (i ? t.beside[i - 1] * t.beside[i - 1] / pivot : 0);
    if (!(pivot > 0)) return false;
    pivots[i] = pivot;
  }
  return true;
}

// Bisection for the value, which must lie within -1..1, then inverse iteration from just above
// it, where the system is definite and needs no pivoting. `pivots` is scratch.
RISE_SHARED float top_eigenpair(const Tridiagonal& t, float* vector, float* pivots) {
  constexpr float kResolution = 1e-6f;
  float low = -1.01f, high = 1.01f;
  while (high - low > kResolution) {
    const float middle = (low + high) / 2;
    (factor_below(t, middle, pivots) ? high : low) = middle;
  }
  factor_below(t, high + kResolution, pivots);

  // The top eigenvector is positive throughout, so ones cannot be orthogonal to it.
  for (int i = 0; i < t.size; ++i) vector[i] = 1;
  for (int round = 0; round < 3; ++round) {
    for (int i = 1; i < t.size; ++i) vector[i] += t.beside[i - 1] / pivots[i - 1] * vector[i - 1];
    float squares = 0;
    for (int i = t.size - 1; i >= 0; --i) {
      vector[i] = (vector[i] + (i + 1 < t.size ? t.beside[i] * vector[i + 1] : 0)) / pivots[i];
      squares += vector[i] * vector[i];
    }
    const float scale = 1 / sqrtf(squares);
    for (int i = 0; i < t.size; ++i) vector[i] *= scale;
  }
  return (low + high) / 2;
}

}  // namespace rise
