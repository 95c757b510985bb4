// Wide loads, and sums over a warp or a block. Blocks are whole warps in one dimension.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "shared/numbers.h"

namespace rise::cuda {

constexpr int kWarp = 32;
constexpr int kMaxThreads = 1024;
constexpr unsigned kAllLanes = 0xffffffffu;

// `Count` elements that move together, in accesses of up to 16 bytes.
template <class T, int Count = 16 / sizeof(T)>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Packet {
  static constexpr int kCount = Count;
  T values[Count];
};

template <int Count, class T>
__device__ __forceinline__ Packet<T, Count> load_packet(const T* first) {
  return *reinterpret_cast<const Packet<T, Count>*>(first);
}

__device__ __forceinline__ void store(float& to, float value) { to = value; }
__device__ __forceinline__ void store(Half& to, float value) {
  to.bits = __half_as_ushort(__float2half_rn(value));
}

// The fewest whole warps that give `count` threads, up to `limit`.
constexpr int whole_warps(int64_t count, int limit) {
  return clamp<int64_t>(ceil_div(count, kWarp) * kWarp, kWarp, limit);
}

// Every lane calls, and every lane gets the same sum.
template <class T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ int warp_sum(int value) { return __reduce_add_sync(kAllLanes, value); }
#endif

// Every thread calls, and every thread gets the same sum. A block of one warp passes no barrier.
template <class T>
__device__ __forceinline__ T block_sum(T value) {
  __shared__ T partial[kMaxThreads / kWarp];
  value = warp_sum(value);
  if (blockDim.x == kWarp) return value;
  const unsigned lane = threadIdx.x % kWarp;
  if (lane == 0) partial[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = lane < blockDim.x / kWarp ? partial[lane] : T{0};
  __syncthreads();  // the next sum may now overwrite `partial`
  return warp_sum(value);
}

}  // namespace rise::cuda
