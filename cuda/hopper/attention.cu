// Attention from fp16 to fp8. A block stays on its multiprocessor: one thread streams tiles of keys
// and values through a ring, past four warpgroups of 64 queries each. While one weighs its scores,
// the others keep the tensor cores busy.
#include <cuda_fp8.h>

#include <algorithm>

#include "cuda/hopper/ring.cuh"

namespace rise::cuda {
namespace {

constexpr int kHeadWidth = Attention::kHeadWidth;
// A block has this many warpgroups that compute, and one more that fills their ring.
constexpr int kGroups = 4, kThreads = (kGroups + 1) * kWarpGroup;

// The running softmax of a thread's two rows. Weights are relative to a row's `top`, which is only
// raised once a score is so far above it that fp16 would overflow.
class Softmax {
 public:
  __device__ void weigh(const Sums& scores, Factor& weights, Sums& attended) {
    float peaks[2] = {-INFINITY, -INFINITY};
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) peaks[i / 2 % 2] = fmaxf(peaks[i / 2 % 2], scores[i]);
    if (__any_sync(kAllLanes, fmaxf(peaks[0] - tops_[0], peaks[1] - tops_[1]) > kHeadroom)) {
      raise_tops(peaks, attended);
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      __half2 sum;
#pragma unroll
      for (int pair = row; pair < kPairs; pair += 2) {
        weights[pair] = exponentials(scores[2 * pair], scores[2 * pair + 1], tops_[row]);
        const auto both = bit_cast<__half2>(weights[pair]);
        sum = pair == row ? both : __hadd2(sum, both);
      }
      totals_[row] += __low2float(sum) + __high2float(sum);
    }
  }

  __device__ float total(int row) const {
    const float half = totals_[row] + __shfl_xor_sync(kAllLanes, totals_[row], 1);
    return half + __shfl_xor_sync(kAllLanes, half, 2);
  }

 private:
  static constexpr float kOctavesPerScore = 1.44269504f / 8, kHeadroom = 6 / kOctavesPerScore;

  // Hardware exponentials would take as long as the products. But a float's bits, read as a whole
  // number, are its logarithm, so one multiply-add gives the bits of each weight to 4%, which is
  // finer than the fp8 result. Whole numbers are held as subnormals, and clamp at zero for free.
  __device__ static uint32_t exponentials(float first, float second, float top) {
    constexpr float kOctave = 0x1p-131f;  // fp16's lowest exponent bit, one byte up
    constexpr float kSlope = kOctavesPerScore * kOctave;
    constexpr float kTopBits = 20.17f * kOctave;  // about 32, where the error is at its mean
    const float offset = fmaf(top, -kSlope, kTopBits);
    return __byte_perm(bit_cast<uint32_t>(__saturatef(fmaf(first, kSlope, offset))),
                       bit_cast<uint32_t>(__saturatef(fmaf(second, kSlope, offset))), 0x6521);
  }

  __device__ void raise_tops(const float (&peaks)[2], Sums& attended) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float top = fmaxf(tops_[row], peaks[row]);
      top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, 1));
      top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, 2));
      const float shrink = exp2f((tops_[row] - top) * kOctavesPerScore);
      tops_[row] = top;
      totals_[row] *= shrink;
#pragma unroll
      for (int pair = row; pair < kPairs; pair += 2) {
        attended[2 * pair] *= shrink;
        attended[2 * pair + 1] *= shrink;
      }
    }
  }

  float tops_[2] = {-INFINITY, -INFINITY}, totals_[2] = {};
};

// A task is one head's next `kGroups` tiles of queries.
struct Task {
  int image, head, first_query;
};

struct Plan {
  TileMap qkv;
  Attention job;
  int tasks_per_head, tasks;

  __device__ Task task(int index) const {
    const int head = index / tasks_per_head;
    return {head / job.heads, head % job.heads, index % tasks_per_head * kGroups * Tile::kRows};
  }
};

__device__ void supply(const Plan& plan, const Task& task, Ring& ring) {
  for (int group = 0; group < kGroups; ++group) {
    ring.fill(plan.qkv, task.image, task.first_query + group * Tile::kRows, task.head);
  }
  for (int token = 0; token < plan.job.tokens; token += Tile::kRows) {
    ring.fill(plan.qkv, task.image, token, task.head + plan.job.heads);
    ring.fill(plan.qkv, task.image, token, task.head + 2 * plan.job.heads);
  }
}

__device__ void attend(const Attention& job, const Task& task, int group, Ring& ring) {
  const int first_query = task.first_query + group * Tile::kRows;
  if (first_query >= job.tokens) return ring.skip(kGroups + 2 * ceil_div(job.tokens, Tile::kRows));

  Factor queries;
  ring.skip(group);
  Tile& own = ring.take();
#pragma unroll
  for (int pair = 0; pair < kPairs; ++pair) {
    queries[pair] = own.at<uint32_t>(row_of(pair), column_of(pair) * sizeof(Half));
  }
  finish_plain_accesses();
  ring.release();
  ring.skip(kGroups - 1 - group);

  Softmax softmax;
  Sums attended = {};
  for (int keys_left = job.tokens; keys_left > 0; keys_left -= Tile::kRows) {
    Sums scores;
    multiply<true, false>(queries, ring.take(), scores);
    ring.release();
    if (keys_left < Tile::kRows) {
#pragma unroll
      for (int i = 0; i < 2 * kPairs; ++i) {
        if (column_of(i / 2) + i % 2 >= keys_left) scores[i] = -INFINITY;
      }
    }
    Factor weights;
    softmax.weigh(scores, weights, attended);
    multiply<false, true>(weights, ring.take(), attended);
    ring.release();
  }

#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float scale = __fdividef(job.factor, softmax.total(row));
    const int query = first_query + row_of(row);
    if (query >= job.tokens) continue;
    const int64_t token = int64_t{task.image} * job.tokens + query;
    Float8* out = job.out + (token * job.heads + task.head) * kHeadWidth;
#pragma unroll
    for (int pair = row; pair < kPairs; pair += 2) {
      const float2 both{attended[2 * pair] * scale, attended[2 * pair + 1] * scale};
      *reinterpret_cast<__nv_fp8x2_storage_t*>(out + column_of(pair)) =
          __nv_cvt_float2_to_fp8x2(both, __NV_SATFINITE, __NV_E4M3);
    }
  }
}

__global__ void __launch_bounds__(kThreads, 1) attention_kernel(const __grid_constant__ Plan plan) {
  Slots& slots = shared_memory<Slots>();
  if (threadIdx.x == 0) slots.open(kGroups * kWarpGroup / kWarp);
  __syncthreads();
  Ring ring(slots);
  // The shuffle tells the compiler that a warp's lanes agree.
  const int group = __shfl_sync(kAllLanes, threadIdx.x / kWarpGroup, 0);
  if (group < kGroups) {
    claim_registers<112>();
    for (int index = blockIdx.x; index < plan.tasks; index += gridDim.x) {
      attend(plan.job, plan.task(index), group, ring);
    }
  } else {
    yield_registers<32>();
    if (threadIdx.x % kWarpGroup) return;
    for (int index = blockIdx.x; index < plan.tasks; index += gridDim.x) {
      supply(plan, plan.task(index), ring);
    }
  }
}

}  // namespace

void run(const Context& context, const Attention& job) {
  const int per_head = ceil_div(job.tokens, kGroups * Tile::kRows);
  const int tasks = job.images * job.heads * per_head;
  if (tasks == 0) return;
  const TileMap qkv = map_tiles(job.qkv, job.images, job.tokens, 3 * job.heads * Tile::kRowBytes);
  launch(context, attention_kernel, std::min(tasks, multiprocessor_count()), kThreads,
         Plan{qkv, job, per_head, tasks}, sizeof(Slots));
}

}  // namespace rise::cuda
