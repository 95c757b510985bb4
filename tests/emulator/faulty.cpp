// Kernels with known faults, to show that the emulator finds them.
#include <vector>

#include "cuda/launch.cuh"

namespace {

struct Job {
  int* values;
  int fault;
};

enum { kNone, kNoBarrier, kLoneBarrier, kOverrun };
constexpr int kThreads = 64;

// Reverses 0..63 through shared memory.
__global__ void reverse(const Job job) {
  __shared__ int shared[kThreads];
  shared[threadIdx.x] = threadIdx.x + 1;
  if (job.fault == kLoneBarrier ? threadIdx.x == 0 : job.fault != kNoBarrier) __syncthreads();
  job.values[threadIdx.x + (job.fault == kOverrun)] = shared[kThreads - 1 - threadIdx.x] - 1;
}

}  // namespace

int first_of_reversed(int fault) {
  std::vector<int> values(kThreads);
  rise::cuda::launch({}, reverse, 1, kThreads, Job{values.data(), fault});
  return values[0];
}
