// One block to a patch, taking its views in turn (shared/vote.h).
//
// A row of similarities is read from memory once, into registers, and every bisection step counts
// there, two halves to an instruction. The block grows with the library: one warp holds 4,096
// halves and needs no barrier, sixteen hold 65,536. Columns beyond those are read again each step.
#include "cuda/collective.cuh"
#include "cuda/launch.cuh"

namespace rise::cuda {
namespace {

constexpr int kHeldPackets = 16;  // 64 registers a thread
constexpr int kVoteThreads = 512;

template <class Unit>
struct Tally;

template <>
struct Tally<float> {
  using Loaded = Packet<float>;
  float pivot;
  int reached = 0;

  __device__ explicit Tally(float pivot) : pivot(pivot) {}
  __device__ void add(const Loaded& packet) {
    for (const float value : packet.values) reached += value >= pivot;
  }
  __device__ int total() const { return reached; }
};

// Halves count exactly up to 2,048, far more than a thread holds.
template <>
struct Tally<Half> {
  using Loaded = Packet<__half2>;
  __half2 pivot, reached = __float2half2_rn(0);

  __device__ explicit Tally(Half pivot) : pivot(__half2half2(__ushort_as_half(pivot.bits))) {}
  __device__ void add(const Loaded& packet) {
    for (const __half2& pair : packet.values) reached = __hadd2(reached, __hge2(pair, pivot));
  }
  __device__ int total() const { return int(__low2float(reached) + __high2float(reached)); }
};

template <class Unit>
__global__ void __launch_bounds__(kVoteThreads) vote_kernel(const Vote<Unit> vote) {
  using Loaded = typename Tally<Unit>::Loaded;
  constexpr int kStep = Packet<Unit>::kCount;
  const int thread = threadIdx.x, threads = blockDim.x;

  float total = 0;
  for (int view = 0; view < vote.views; ++view) {
    const auto* row = reinterpret_cast<const Loaded*>(
        vote.similarities + (int64_t{blockIdx.x} * vote.views + view) * vote.columns);
    Loaded held[kHeldPackets];
#pragma unroll
    for (int i = 0; i < kHeldPackets; ++i) {
      if (i * threads + thread < vote.columns / kStep) held[i] = row[i * threads + thread];
    }
    total += foreground_share(vote, [&](Unit pivot, int columns) {
      const int packets = columns / kStep;
      Tally<Unit> tally(pivot);
#pragma unroll
      for (int i = 0; i < kHeldPackets; ++i) {
        if (i * threads + thread < packets) tally.add(held[i]);
      }
      int reached = tally.total();
      for (int at = kHeldPackets * threads + thread; at < packets; at += threads) {
        const Loaded packet = row[at];
        Tally<Unit> beyond(pivot);
        beyond.add(packet);
        reached += beyond.total();
      }
      return block_sum(reached);
    });
  }
  if (thread == 0) vote.shares[blockIdx.x] = total / vote.views;
}

}  // namespace

template <class Unit>
void run(const Context& context, const Vote<Unit>& vote) {
  const int64_t holders = ceil_div(vote.columns, kHeldPackets * Packet<Unit>::kCount);
  launch(context, vote_kernel<Unit>, vote.patches, whole_warps(holders, kVoteThreads), vote);
}

template void run(const Context&, const Vote<float>&);
template void run(const Context&, const Vote<Half>&);

}  // namespace rise::cuda
