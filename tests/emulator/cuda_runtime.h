// A stand-in for as much of CUDA as our kernels use. Threads are fibres: see scheduler.cpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after another

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};

struct float2 {
  float x, y;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

using cudaStream_t = struct Stream*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorDeadlock };

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

namespace emulator {
cudaError_t run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel);
// Every lane calls, and gets what all 32 have offered.
const uint32_t* gather_in_warp(uint32_t bits);
// Lets other threads run until `counter` changes.
void wait_for_change(const unsigned& counter);
}  // namespace emulator

void __syncthreads();
inline void __syncwarp() { emulator::gather_in_warp(0); }

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
  static_assert(sizeof(T) == sizeof(uint32_t));
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  memcpy(&value, emulator::gather_in_warp(bits) + lane, sizeof bits);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int lane_mask) {
  return __shfl_sync(lanes, value, threadIdx.x % 32 ^ lane_mask);
}

inline bool __any_sync(unsigned, bool vote) {
  const uint32_t* votes = emulator::gather_in_warp(vote);
  return std::count(votes, votes + 32, 1);
}

inline float __saturatef(float value) { return std::fmin(std::fmax(value, 0.f), 1.f); }
inline float __fdividef(float above, float below) { return above / below; }

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t choice) {
  uint32_t chosen = 0;
  for (int i = 0; i < 4; ++i) {
    chosen |= ((uint64_t{high} << 32 | low) >> 8 * (choice >> 4 * i & 7) & 0xff) << 8 * i;
  }
  return chosen;
}

template <class Problem>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Problem),
                               const Problem& problem) {
  return emulator::run_grid(config->gridDim.x, config->blockDim.x, [&] { kernel(problem); });
}

enum { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaDevAttrMultiProcessorCount };

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel, int, int shared_bytes) {
  return shared_bytes <= 227 << 10 ? cudaSuccess : cudaErrorInvalidConfiguration;
}

inline cudaError_t cudaDeviceGetAttribute(int* count, int, int) { return *count = 2, cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }

inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorDeadlock ? "threads wait at a barrier that others never reach"
                                    : "invalid launch configuration";
}
