// Launching a kernel, with every error turned into an exception.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "cuda/kernels.h"

namespace rise::cuda {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
  }
}

inline int multiprocessor_count() {
  int device, count;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
  return count;
}

template <class Problem>
void launch(const Context& context, void (*kernel)(Problem), int64_t blocks, int threads,
            const Problem& problem, int shared_bytes = 0) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw std::invalid_argument("the batch is too large for one launch");
  if (shared_bytes) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  }
  cudaLaunchConfig_t config{};
  config.dynamicSmemBytes = shared_bytes;
  config.gridDim = dim3(blocks);
  config.blockDim = dim3(threads);
  config.stream = reinterpret_cast<cudaStream_t>(context.stream);
  check(cudaLaunchKernelEx(&config, kernel, problem));
}

}  // namespace rise::cuda
