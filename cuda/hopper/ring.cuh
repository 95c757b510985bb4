// Tiles on their way from global memory to the tensor cores.
#pragma once

#include "cuda/hopper/instructions.cuh"

namespace rise::cuda {

template <unsigned kCount>
struct Signals {
  Barrier filled[kCount], emptied[kCount];

  __device__ void open(int reading_warps) {
    for (unsigned slot = 0; slot < kCount; ++slot) {
      filled[slot].expect(1);
      emptied[slot].expect(reading_warps);
    }
  }
};

// A thread's place in a ring. One thread fills; each reading warp takes and releases every tile.
template <unsigned kCount>
class Ring {
 public:
  __device__ Ring(Tile (&tiles)[kCount], Signals<kCount>& signals)
      : tiles_(tiles), signals_(signals) {}

  __device__ void fill(const TileMap& map, int image, int row, int tile_in_row) {
    if (turn_ >= kCount) signals_.emptied[slot()].wait_for_end(turn_ / kCount - 1);
    signals_.filled[slot()].fetch(tiles_[slot()], map, image, row, tile_in_row * Tile::kRowBytes);
    ++turn_;
  }

  __device__ Tile& take() {
    signals_.filled[slot()].wait_for_end(turn_ / kCount);
    return tiles_[slot()];
  }

  __device__ void release() {
    __syncwarp();
    if (threadIdx.x % kWarp == 0) signals_.emptied[slot()].arrive();
    ++turn_;
  }

  __device__ void skip(int tiles) {
    for (; tiles > 0; --tiles) take(), release();
  }

 private:
  __device__ unsigned slot() const { return turn_ % kCount; }

  Tile* tiles_;
  Signals<kCount>& signals_;
  unsigned turn_ = 0;
};

// A block has this many warpgroups that compute, and one more that fills their rings.
constexpr int kGroups = 4, kThreads = (kGroups + 1) * kWarpGroup;

// Calls compute(group) in each of the former, and supply() in the latter, which needs few
// registers.
template <class Compute, class Supply>
__device__ __forceinline__ void divide_roles(Compute compute, Supply supply) {
  // The shuffle tells the compiler that a warp's lanes agree.
  const int group = __shfl_sync(kAllLanes, threadIdx.x / kWarpGroup, 0);
  if (group < kGroups) {
    claim_registers<112>();
    compute(group);
  } else {
    yield_registers<32>();
    supply();
  }
}

}  // namespace rise::cuda
