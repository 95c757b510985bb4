// Hopper's instructions in plain C++. A copy lands at once, which is the worst case for a tile
// that is still being read.
#pragma once

#include "cuda/hopper/tile.cuh"
#include "cuda/launch.cuh"

namespace rise::cuda {

struct TileMap {
  const uint8_t* first;
  int64_t images, rows, row_bytes;
};

inline TileMap map_tiles(const void* first, int64_t images, int64_t rows, int64_t row_bytes) {
  return {static_cast<const uint8_t*>(first), images, rows, row_bytes};
}

template <class Layout>
Layout& shared_memory() {
  static Layout layout;
  return layout;
}

template <int>
void yield_registers() {}
template <int>
void claim_registers() {}
inline void finish_plain_accesses() {}

class Barrier {
 public:
  void expect(int arrivals) { expected_ = arrivals, arrived_ = 0, phase_ = 0; }

  void arrive() {
    if (++arrived_ == expected_) arrived_ = 0, ++phase_;
  }

  void fetch(Tile& tile, const TileMap& map, int image, int row, int byte) {
    for (int y = 0; y < Tile::kRows; ++y) {
      for (int x = 0; x < Tile::kRowBytes; ++x) {
        const bool inside = image < map.images && row + y < map.rows && byte + x < map.row_bytes;
        const int64_t place = (image * map.rows + row + y) * map.row_bytes + byte + x;
        tile.at<uint8_t>(y, x) = inside ? map.first[place] : 0;
      }
    }
    arrive();
  }

  void wait_for_end(unsigned phase) {
    while (phase_ % 2 == phase % 2) emulator::wait_for_change(phase_);
  }

 private:
  unsigned expected_, arrived_, phase_;
};

template <bool kTransposed, bool kAdd>
void multiply(const Factor& left, Tile& right, Sums& sums) {
  static float whole[kMaxThreads / kWarpGroup][Tile::kRows][Tile::kRows];
  auto& rows = whole[threadIdx.x / kWarpGroup];
  for (int i = 0; i < 2 * kPairs; ++i) {
    rows[row_of(i / 2)][column_of(i / 2) + i % 2] =
        to_float(Half{uint16_t(left[i / 2] >> i % 2 * 16)});
  }
  __syncwarp();
  for (int i = 0; i < 2 * kPairs; ++i) {
    const float* row = rows[row_of(i / 2)];
    const int column = column_of(i / 2) + i % 2;
    float sum = kAdd ? sums[i] : 0;
    for (int k = 0; k < Tile::kRows; ++k) {
      sum += row[k] *
             to_float(kTransposed ? right.at<Half>(column, 2 * k) : right.at<Half>(k, 2 * column));
    }
    sums[i] = sum;
  }
  __syncwarp();
}

}  // namespace rise::cuda
