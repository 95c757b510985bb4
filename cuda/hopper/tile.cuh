// How a 64 x 64 matrix lies in shared memory, and in the registers of a warpgroup.
#pragma once

#include "cuda/collective.cuh"

namespace rise::cuda {

constexpr int kWarpGroup = 4 * kWarp;

// Each row's 16-byte chunks are shuffled, so that a column spreads over all banks.
struct alignas(1024) Tile {
  static constexpr int kRows = 64, kRowBytes = 128;

  template <class T>
  __device__ T& at(int row, int byte) {
    return *reinterpret_cast<T*>(&bytes[row][byte ^ row % 8 * 16]);
  }

  uint8_t bytes[kRows][kRowBytes];
};

// A thread holds 16 pairs of neighbours, from two rows in turn. Four lanes share those rows.
constexpr int kPairs = 16;
using Factor = uint32_t[kPairs];  // fp16
using Sums = float[2 * kPairs];

__device__ __forceinline__ int row_of(int pair) {
  return threadIdx.x % kWarpGroup / kWarp * 16 + threadIdx.x % kWarp / 4 + pair % 2 * 8;
}

__device__ __forceinline__ int column_of(int pair) { return pair / 2 * 8 + threadIdx.x % 4 * 2; }

}  // namespace rise::cuda
