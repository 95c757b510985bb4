// A thread to an output pixel. The map is small and stays in the cache.
#include "cuda/launch.cuh"

namespace rise::cuda {
namespace {

constexpr int kThreads = 256;

template <class Out>
__global__ void upsample_kernel(const Upsample<Out> upsample) {
  const int64_t pixel = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t y = pixel / upsample.columns;
  if (y >= upsample.rows) return;
  const Taps down = taps_at(upsample.down, y);
  const Taps across = taps_at(upsample.across, pixel - y * upsample.columns);
  upsample.out[pixel] = upsample.finish(
      down.blend(upsample.along_row(down.low, across), upsample.along_row(down.high, across)));
}

}  // namespace

template <class Out>
void run(const Context& context, const Upsample<Out>& upsample) {
  const int64_t pixels = int64_t{upsample.rows} * upsample.columns;
  launch(context, upsample_kernel<Out>, ceil_div(pixels, kThreads), kThreads, upsample);
}

template void run(const Context&, const Upsample<float>&);
template void run(const Context&, const Upsample<uint8_t>&);

}  // namespace rise::cuda
