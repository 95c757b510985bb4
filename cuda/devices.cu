#include "cuda/launch.cuh"

namespace rise::cuda {

int device_count() {
  int count = 0;
  check(cudaGetDeviceCount(&count));
  return count;
}

}  // namespace rise::cuda
