// A block to a token and eight columns to a thread, held in registers from load to store.
#include <cuda_fp8.h>

#include "cuda/collective.cuh"
#include "cuda/launch.cuh"

namespace rise::cuda {
namespace {

constexpr int kColumns = 8;
using Row = Packet<float, kColumns>;

__device__ __forceinline__ float sum_of(const Row& row) {
  float total = 0;
  for (const float value : row.values) total += value;
  return total;
}

// Threads past the row's end hold zeros before and after.
__device__ __forceinline__ void add_and_normalise(Row& row, float* stream, bool active, int width,
                                                  float eps) {
  if (active) {
    const Row before = load_packet<kColumns>(stream);
#pragma unroll
    for (int i = 0; i < kColumns; ++i) row.values[i] += before.values[i];
    *reinterpret_cast<Row*>(stream) = row;
  }
  const float mean = block_sum(sum_of(row)) / width;
  float squares = 0;
  for (float& value : row.values) {
    value = active ? value - mean : 0;
    squares += value * value;
  }
  const float scale = 1 / sqrtf(block_sum(squares) / width + eps);
  for (float& value : row.values) value *= scale;
}

__global__ void __launch_bounds__(kMaxThreads) token_kernel(const TokenPass<BFloat, Float8> pass) {
  const int column = threadIdx.x * kColumns;
  const int64_t token = blockIdx.x, at = token * pass.width + column;
  const bool active = column < pass.width;

  Row row{};
  if (active) {
    const auto raw = load_packet<kColumns>(pass.raw + at);
    const Row scales = load_packet<kColumns>(pass.column_scales + column);
    const Row bias = load_packet<kColumns>(pass.bias + column);
    const float token_scale = pass.token_scale(token);
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      row.values[i] = to_float(raw.values[i]) * token_scale * scales.values[i] + bias.values[i];
    }
  }
  if (pass.step == Step::kGelu) {
    for (float& value : row.values) value = gelu(value);
  } else if (pass.step == Step::kResidualNorm) {
    add_and_normalise(row, pass.stream + at, active, pass.width, pass.norm_eps);
  }

  float factor = 1;
  if (pass.out_scales) {
    // fmaxf would drop a NaN, so one stands in as infinity.
    float largest = fabsf(sum_of(row)) < INFINITY ? 0 : INFINITY;
    for (const float value : row.values) largest = fmaxf(largest, fabsf(value));
    const float scale =
        quantisation_scale<Float8>(block_reduce(largest, [](float own) { return warp_max(own); }));
    if (threadIdx.x == 0) pass.out_scales[token] = scale;
    factor = 1 / scale;
  }
  if (!active) return;
  Packet<__nv_fp8x2_storage_t, kColumns / 2> out;
#pragma unroll
  for (int i = 0; i < kColumns / 2; ++i) {
    const float2 pair{row.values[2 * i] * factor, row.values[2 * i + 1] * factor};
    out.values[i] = __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3);
  }
  *reinterpret_cast<decltype(out)*>(pass.out + at) = out;
}

}  // namespace

void run(const Context& context, const TokenPass<BFloat, Float8>& pass) {
  if (pass.width % kColumns || pass.width > kColumns * kMaxThreads) {
    throw std::invalid_argument("a token's width must be a multiple of 8, up to 8192");
  }
  launch(context, token_kernel, pass.tokens, whole_warps(pass.width / kColumns, kMaxThreads), pass);
}

}  // namespace rise::cuda
