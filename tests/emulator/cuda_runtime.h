// A stand-in for as much of CUDA as our kernels use. Threads are fibres: see scheduler.cpp.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after another

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};

struct float2 {
  float x, y;
};

extern dim3 threadIdx, blockIdx, blockDim;

using cudaStream_t = struct Stream*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorDeadlock };

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

namespace emulator {
cudaError_t run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel);
uint32_t exchange_in_warp(uint32_t bits, int lane_mask);
}  // namespace emulator

void __syncthreads();

template <class T>
T __shfl_xor_sync(unsigned, T value, int lane_mask) {
  static_assert(sizeof(T) == sizeof(uint32_t));
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits = emulator::exchange_in_warp(bits, lane_mask);
  memcpy(&value, &bits, sizeof bits);
  return value;
}

template <class Problem>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Problem),
                               const Problem& problem) {
  return emulator::run_grid(config->gridDim.x, config->blockDim.x, [&] { kernel(problem); });
}

inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }

inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorDeadlock ? "threads wait at a barrier that others never reach"
                                    : "invalid launch configuration";
}
