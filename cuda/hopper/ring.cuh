// Tiles on their way from global memory to the tensor cores.
#pragma once

#include "cuda/hopper/instructions.cuh"

namespace rise::cuda {

struct Slots {
  static constexpr unsigned kCount = 16;

  Tile tiles[kCount];
  Barrier filled[kCount], emptied[kCount];

  __device__ void open(int reading_warps) {
    for (unsigned slot = 0; slot < kCount; ++slot) {
      filled[slot].expect(1);
      emptied[slot].expect(reading_warps);
    }
    finish_plain_accesses();
  }
};

// A thread's place in a ring. One thread fills; each reading warp takes and releases every tile.
class Ring {
 public:
  __device__ explicit Ring(Slots& slots) : slots_(slots) {}

  __device__ void fill(const TileMap& map, int image, int row, int tile_in_row) {
    if (turn_ >= kCount) slots_.emptied[slot()].wait_for_end(turn_ / kCount - 1);
    slots_.filled[slot()].fetch(slots_.tiles[slot()], map, image, row,
                                tile_in_row * Tile::kRowBytes);
    ++turn_;
  }

  __device__ Tile& take() {
    slots_.filled[slot()].wait_for_end(turn_ / kCount);
    return slots_.tiles[slot()];
  }

  __device__ void release() {
    __syncwarp();
    if (threadIdx.x % kWarp == 0) slots_.emptied[slot()].arrive();
    ++turn_;
  }

  __device__ void skip(int tiles) {
    for (; tiles > 0; --tiles) take(), release();
  }

 private:
  static constexpr unsigned kCount = Slots::kCount;

  __device__ unsigned slot() const { return turn_ % kCount; }

  Slots& slots_;
  unsigned turn_ = 0;
};

}  // namespace rise::cuda
