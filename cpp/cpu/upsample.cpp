// Source rows are stretched once and kept, so that most output rows are one vectorised blend.
#include "cpu/kernels.h"
#include "cpu/parallel.h"

namespace rise::cpu {

template <class Out>
void run(const Context& context, const Upsample<Out>& problem) {
  const int64_t grain = ceil_div(1 << 20, problem.columns);
  parallel_ranges(context, problem.rows, grain, [&](int64_t first, int64_t end) {
    const Upsample<Out> upsample = problem;  // a local copy cannot alias the bytes written
    std::vector<float> stretched(2 * upsample.columns);
    float *above = stretched.data(), *below = above + upsample.columns;
    const int64_t width = upsample.across.source_size;
    int kept = -1;
    for (int64_t y = first; y < end; ++y) {
      const Taps down = taps_at(upsample.down, y);
      for (int x = 0; down.low != kept && x < upsample.columns; ++x) {
        const Taps across = taps_at(upsample.across, x);
        above[x] = across.blend(upsample.map + down.low * width);
        below[x] = across.blend(upsample.map + down.high * width);
      }
      kept = down.low;
      Out* out = upsample.out + y * upsample.columns;
#pragma omp simd
      for (int x = 0; x < upsample.columns; ++x) {
        out[x] = upsample.finish(down.blend(above[x], below[x]));
      }
    }
  });
}

template void run(const Context&, const Upsample<float>&);
template void run(const Context&, const Upsample<uint8_t>&);

}  // namespace rise::cpu
