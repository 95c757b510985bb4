// Source rows are stretched once and kept, so that most output rows are one vectorised blend.
#include <utility>

#include "cpu/kernels.h"
#include "cpu/parallel.h"

namespace rise::cpu {

template <class Out>
void run(const Context& context, const Upsample<Out>& problem) {
  // One range, because masks are made on many threads at once, and each would start a team.
  parallel_ranges(context, problem.rows, problem.rows, [&](int64_t first, int64_t end) {
    const Upsample<Out> upsample = problem;  // a local copy cannot alias the bytes written
    std::vector<Taps> across(upsample.columns);
    for (int x = 0; x < upsample.columns; ++x) across[x] = taps_at(upsample.across, x);
    // Neighbouring source rows differ in parity, so each has its own slot.
    std::vector<float> slots(2 * upsample.columns);
    int kept[2] = {-1, -1};
    const auto stretched = [&](int row) {
      float* slot = slots.data() + row % 2 * upsample.columns;
      if (std::exchange(kept[row % 2], row) != row) {
        const float* source = upsample.map + int64_t{row} * upsample.across.source_size;
        for (int x = 0; x < upsample.columns; ++x) slot[x] = across[x].blend(source);
      }
      return slot;
    };
    for (int64_t y = first; y < end; ++y) {
      const Taps down = taps_at(upsample.down, y);
      const float *above = stretched(down.low), *below = stretched(down.high);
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
