// A product with GELU, from fp8 to fp8. A block keeps the weights of 128 outputs in shared memory,
// and four warpgroups stream tokens past them, so that one's GELU hides behind another's product.
#include <cuda_fp8.h>

#include <algorithm>

#include "cuda/hopper/ring.cuh"

namespace rise::cuda {
namespace {

constexpr int kOutputs = Expand::kStep, kMostTiles = Expand::kMostInputs / Tile::kRowBytes;
constexpr unsigned kSlots = 3;
using Bytes = Packet<Float8>;

struct Shared {
  Tile weights[kMostTiles][kOutputs / Tile::kRows];
  Tile tokens[kGroups][kSlots];
  Signals<kSlots> signals[kGroups];
  float bias[kOutputs];
};

struct Plan {
  TileMap rows;
  Expand job;
};

// The output that a column of the product holds. This order gives each thread runs of 16.
__device__ int output_in(int column) {
  return column / 64 * 64 + column % 8 / 2 * 16 + column % 64 / 8 * 2 + column % 2;
}

__device__ void load_weights(const Expand& job, int first_output, Shared& shared) {
  const int packets = job.inputs / Bytes::kCount;
#pragma unroll 4
  for (int i = threadIdx.x; i < kOutputs * packets; i += kThreads) {
    const int column = i / packets, byte = i % packets * Bytes::kCount;
    const Float8* row = job.weight + int64_t{first_output + output_in(column)} * job.inputs;
    Tile& tile = shared.weights[byte / Tile::kRowBytes][column / Tile::kRows];
    tile.at<Bytes>(column % Tile::kRows, byte % Tile::kRowBytes) =
        load_packet<Bytes::kCount>(row + byte);
  }
  if (threadIdx.x < kOutputs) {
    shared.bias[threadIdx.x] = to_float(job.bias[first_output + output_in(threadIdx.x)]);
  }
  show_to_tensor_cores();
}

__device__ float gelu_times(float half_factor, float x) {
  const float outer = half_factor * x;
  return fmaf(outer, quick_tanh(x * fmaf(x * x, 0.0356774081f, 0.7978845608f)), outer);
}

__device__ void store_activated(const Expand& job, const WideSums& sums, const float* bias,
                                int first_token, int first_output) {
  using Run = Packet<__nv_fp8x2_storage_t>;
  const float half_factor = job.factor / 2;
#pragma unroll
  for (int part = 0; part < 4; ++part) {
    const int first_pair = part / 2 * kPairs + part % 2;
    Run run;
#pragma unroll
    for (int i = 0; i < Run::kCount; ++i) {
      const int pair = first_pair + 2 * i;
      const auto [left, right] = load_packet<2>(bias + column_of(pair)).values;
      const float2 both{gelu_times(half_factor, fmaf(sums[2 * pair], job.scale, left)),
                        gelu_times(half_factor, fmaf(sums[2 * pair + 1], job.scale, right))};
      run.values[i] = __nv_cvt_float2_to_fp8x2(both, __NV_SATFINITE, __NV_E4M3);
    }
    const int64_t token = first_token + row_of(first_pair);
    const int output = first_output + output_in(column_of(first_pair));
    if (token < job.tokens) *reinterpret_cast<Run*>(job.out + token * job.outputs + output) = run;
  }
}

__global__ void __launch_bounds__(kThreads, 1) expand_kernel(const __grid_constant__ Plan plan) {
  const Expand& job = plan.job;
  const int panels = job.outputs / kOutputs, tiles = job.inputs / Tile::kRowBytes;
  const int first_output = blockIdx.x % panels * kOutputs;
  const auto for_tokens_of = [&](int group, auto visit) {
    const int step = gridDim.x / panels * kGroups * Tile::kRows;
    const int start = (blockIdx.x / panels * kGroups + group) * Tile::kRows;
    for (int token = start; token < job.tokens; token += step) visit(token);
  };

  Shared& shared = shared_memory<Shared>();
  if (threadIdx.x < kGroups) shared.signals[threadIdx.x].open(kWarpGroup / kWarp);
  load_weights(job, first_output, shared);
  __syncthreads();
  divide_roles(
      [&](int group) {
        Ring ring(shared.tokens[group], shared.signals[group]);
        for_tokens_of(group, [&](int token) {
          WideSums sums = {};
          for (int tile = 0; tile < tiles; ++tile) {
            add_fp8_product(ring.take(), shared.weights[tile], sums);
            ring.release();
          }
          store_activated(job, sums, shared.bias, token, first_output);
        });
      },
      [&] {
        if (threadIdx.x % kWarp) return;
        const int group = threadIdx.x / kWarp % kGroups;
        Ring ring(shared.tokens[group], shared.signals[group]);
        for_tokens_of(group, [&](int token) {
          for (int tile = 0; tile < tiles; ++tile) ring.fill(plan.rows, 0, token, tile);
        });
      });
}

}  // namespace

void run(const Context& context, const Expand& job) {
  if (job.inputs % Expand::kStep || job.outputs % Expand::kStep ||
      job.inputs > Expand::kMostInputs) {
    throw std::invalid_argument("the weights must be whole tiles, and fit in shared memory");
  }
  if (job.tokens == 0) return;
  const int panels = job.outputs / kOutputs;
  launch(context, expand_kernel, panels * std::max(1, multiprocessor_count() / panels), kThreads,
         Plan{map_tiles(job.rows, 1, job.tokens, job.inputs), job}, sizeof(Shared));
}

}  // namespace rise::cuda
