// A thread to a pixel (shared/pixelwise.h), in tiles of 32 x 8 so that neighbours share the cache.
#include "cuda/launch.cuh"

namespace rise::cuda {
namespace {

constexpr int kTileWidth = 32, kTileHeight = 8;

template <class Problem>
__global__ void pixel_kernel(const Problem problem) {
  const Extent extent = problem.extent();
  const unsigned across = ceil_div(extent.columns, kTileWidth);
  const unsigned down = ceil_div(extent.rows, kTileHeight);
  const int x = blockIdx.x % across * kTileWidth + threadIdx.x % kTileWidth;
  const int y = blockIdx.x / across % down * kTileHeight + threadIdx.x / kTileWidth;
  if (x < extent.columns && y < extent.rows) problem(blockIdx.x / across / down, y, x);
}

template <class Problem>
void for_each_pixel(const Context& context, const Problem& problem) {
  const Extent extent = problem.extent();
  const int64_t tiles = ceil_div(extent.columns, kTileWidth) * ceil_div(extent.rows, kTileHeight);
  launch(context, pixel_kernel<Problem>, extent.images * tiles, kTileWidth * kTileHeight, problem);
}

}  // namespace

void run(const Context& context, const Upsample<float>& map) { for_each_pixel(context, map); }
void run(const Context& context, const Upsample<uint8_t>& mask) { for_each_pixel(context, mask); }
void run(const Context& context, const Crop& crop) { for_each_pixel(context, crop); }
void run(const Context& context, const Paste& paste) { for_each_pixel(context, paste); }
void run(const Context& context, const SmoothStart& start) { for_each_pixel(context, start); }
void run(const Context& context, const SmoothWeights& step) { for_each_pixel(context, step); }
void run(const Context& context, const SmoothRound& round) { for_each_pixel(context, round); }

}  // namespace rise::cuda
