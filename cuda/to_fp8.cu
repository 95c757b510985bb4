// A warp to a token: one pass for its mean and variance, and one, from the cache, to store it.
#include <cuda_fp8.h>

#include "cuda/collective.cuh"
#include "cuda/launch.cuh"

namespace rise::cuda {
namespace {

constexpr int kTokensPerBlock = 4;
constexpr int kStep = Packet<Half>::kCount;

__global__ void to_fp8_kernel(const ToFp8 job) {
  const int64_t token = int64_t{blockIdx.x} * kTokensPerBlock + threadIdx.x / kWarp;
  if (token >= job.tokens) return;
  const Half* row = job.rows + token * job.width;
  const int start = threadIdx.x % kWarp * kStep;

  float factor = job.factor, mean = 0;
  if (job.normalise) {
    float sum = 0, squares = 0;
#pragma unroll 4
    for (int c = start; c < job.width; c += kWarp * kStep) {
      for (const Half stored : load_packet<kStep>(row + c).values) {
        const float value = to_float(stored);
        sum += value;
        squares += value * value;
      }
    }
    mean = warp_sum(sum) / job.width;
    factor /= sqrtf(fabsf(warp_sum(squares) / job.width - mean * mean) + job.norm_eps);
  }

#pragma unroll 4
  for (int c = start; c < job.width; c += kWarp * kStep) {
    const auto packet = load_packet<kStep>(row + c);
    Packet<__nv_fp8x2_storage_t, kStep / 2> out;
#pragma unroll
    for (int i = 0; i < kStep / 2; ++i) {
      const float2 pair{(to_float(packet.values[2 * i]) - mean) * factor,
                        (to_float(packet.values[2 * i + 1]) - mean) * factor};
      out.values[i] = __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3);
    }
    *reinterpret_cast<decltype(out)*>(job.out + token * job.width + c) = out;
  }
}

}  // namespace

void run(const Context& context, const ToFp8& job) {
  if (job.width % kStep) throw std::invalid_argument("a token's width must be a multiple of 8");
  launch(context, to_fp8_kernel, ceil_div(job.tokens, kTokensPerBlock), kTokensPerBlock * kWarp,
         job);
}

}  // namespace rise::cuda
