// One block as a team. The contract is in shared/team.h.
#pragma once

#include "cuda/collective.cuh"
#include "shared/team.h"

namespace rise::cuda {

struct Team {
  template <class Body>
  __device__ void each(int count, Body body) const {
    for (int i = threadIdx.x; i < count; i += blockDim.x) body(i);
    __syncthreads();
  }

  template <class Body>
  __device__ void once(Body body) const {
    if (threadIdx.x == 0) body();
    __syncthreads();
  }

  template <class Term>
  __device__ auto sum(int count, Term term) const {
    decltype(term(0)) total = 0;
    for (int i = threadIdx.x; i < count; i += blockDim.x) total += term(i);
    total = block_sum(total);
    __syncthreads();
    return total;
  }

  // A warp takes four rows at a time and strides along them in 16-byte packets. That keeps 64 KB
  // of loads in flight in a full block, which is what one multiprocessor needs to stream at speed.
  template <class T, class Map, class Sink>
  __device__ void dots(Matrix<T> matrix, const float* vector, Map map, Sink sink) const {
    constexpr int kRows = 4, kStep = Packet<T>::kCount;
    const int lane = threadIdx.x % kWarp, warps = blockDim.x / kWarp;
    for (int first = threadIdx.x / kWarp * kRows; first < matrix.rows; first += warps * kRows) {
      float dot[kRows] = {};
      for (int c = lane * kStep; c < matrix.columns; c += kWarp * kStep) {
        Packet<T> rows[kRows];
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          rows[r] = load_packet<kStep>(matrix.row(clamp(first + r, 0, matrix.rows - 1)) + c);
        }
        const auto factors = load_packet<kStep>(vector + c);
#pragma unroll
        for (int i = 0; i < kRows * kStep; ++i) {
          const int r = i / kStep, at = i % kStep;
          dot[r] += map(to_float(rows[r].values[at])) * factors.values[at];
        }
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const float total = warp_sum(dot[r]);
        if (lane == 0 && first + r < matrix.rows) sink(first + r, total);
      }
    }
    __syncthreads();
  }

  // A thread to a column, so that each row is read coalesced.
  template <class T>
  __device__ void add_rows(Matrix<T> matrix, const float* weights, float scale, float* out) const {
    each(matrix.columns, [&](int c) {
      float total = 0;
#pragma unroll 16
      for (int r = 0; r < matrix.rows; ++r) total += weights[r] * to_float(matrix.row(r)[c]);
      out[c] += scale * total;
    });
  }
};

}  // namespace rise::cuda
