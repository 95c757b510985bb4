// One thread and its vector lanes as a team. The contract is in shared/team.h.
#pragma once

#include <algorithm>

#include "shared/team.h"

namespace rise::cpu {

struct Team {
  template <class Body>
  void each(int count, Body body) const {
    for (int i = 0; i < count; ++i) body(i);
  }

  template <class Body>
  void once(Body body) const {
    body();
  }

  template <class Term>
  auto sum(int count, Term term) const {
    decltype(term(0)) total = 0;
#pragma omp simd reduction(+ : total)
    for (int i = 0; i < count; ++i) total += term(i);
    return total;
  }

  // Four rows at a time share the vector's loads and hide each other's latency.
  template <class Map, class Sink>
  void dots(Matrix<float> matrix, const float* vector, Map map, Sink sink) const {
    for (int first = 0; first < matrix.rows; first += 4) {
      const auto row = [&](int i) { return matrix.row(std::min(first + i, matrix.rows - 1)); };
      const float *row0 = row(0), *row1 = row(1), *row2 = row(2), *row3 = row(3);
      float dot0 = 0, dot1 = 0, dot2 = 0, dot3 = 0;
#pragma omp simd reduction(+ : dot0, dot1, dot2, dot3)
      for (int c = 0; c < matrix.columns; ++c) {
        dot0 += map(row0[c]) * vector[c];
        dot1 += map(row1[c]) * vector[c];
        dot2 += map(row2[c]) * vector[c];
        dot3 += map(row3[c]) * vector[c];
      }
      const float found[] = {dot0, dot1, dot2, dot3};
      for (int i = 0; i < 4 && first + i < matrix.rows; ++i) sink(first + i, found[i]);
    }
  }

  void add_rows(Matrix<float> matrix, const float* weights, float scale, float* out) const {
    for (int r = 0; r < matrix.rows; ++r) {
      const float* row = matrix.row(r);
      const float weight = scale * weights[r];
#pragma omp simd
      for (int c = 0; c < matrix.columns; ++c) out[c] += weight * row[c];
    }
  }
};

}  // namespace rise::cpu
