// Algorithms that work on one image are written once, against a *team*: one CPU thread with its
// vector lanes (cpu/team.h) or one CUDA block (cuda/team.cuh). Every member runs the same control
// flow and makes the same calls. Each call ends with a barrier, so its writes are visible after it.
//
//   each(n, body)            body(i) for every i < n, in any order
//   once(body)               body() on one member
//   sum(n, term)             the sum of term(i); every member gets the same value
//   dots(m, v, map, sink)    sink(r, sum over c of map(m[r][c]) * v[c]) for every row r
//   add_rows(m, w, s, out)   out[c] += s * (sum over r of w[r] * m[r][c])
#pragma once

#include "shared/numbers.h"

namespace rise {

// Rows are contiguous and 16-byte aligned: `columns` is a multiple of kRowAlignment.
template <class T>
struct Matrix {
  const T* values;
  int rows, columns;

  RISE_SHARED const T* row(int index) const { return values + int64_t{index} * columns; }
};

struct Unchanged {
  RISE_SHARED float operator()(float value) const { return value; }
};

// Also turns the NaN of padding into zero.
struct PositivePart {
  RISE_SHARED float operator()(float value) const { return value > 0 ? value : 0; }
};

// Hands out consecutive aligned pieces of the caller's workspace.
struct Arena {
  float* next;

  RISE_SHARED float* take(int64_t count) {
    next += padded(count);
    return next - padded(count);
  }
};

// The place of values[index] in rising order among the values that `counts`. Equal values keep
// their order. Quadratic over a whole image, and still cheaper than one product with its affinity.
template <class Counts>
RISE_SHARED int rank_of(const float* values, int size, int index, Counts counts) {
  const float own = values[index];
  int rank = 0;
  for (int i = 0; i < size; ++i) {
    rank += counts(i) & ((values[i] < own) | ((values[i] == own) & (i < index)));
  }
  return rank;
}

}  // namespace rise
