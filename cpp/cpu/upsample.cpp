// Source rows are stretched once and kept, so that most output rows are one vectorised blend.
#include <utility>

#include "cpu/kernels.h"
#include "cpu/parallel.h"

namespace rise::cpu {
namespace {

// The map's rows and columns that give anything but zero. Most of a mask is background.
struct Marked {
  std::vector<int> rows, columns;

  template <class Out>
  explicit Marked(const Upsample<Out>& upsample)
      : rows(upsample.down.source_size), columns(upsample.across.source_size) {
    const int width = columns.size();
    for (size_t y = 0; y < rows.size(); ++y) {
      int any = 0;
      for (int x = 0; x < width; ++x) {
        const int marks = upsample.finish(upsample.map[y * width + x]) != 0;
        columns[x] |= marks, any |= marks;
      }
      rows[y] = any;
    }
  }
};

}  // namespace

template <class Out>
void run(const Context& context, const Upsample<Out>& problem) {
  // One range, because masks are made on many threads at once, and each would start a team.
  parallel_ranges(context, problem.rows, problem.rows, [&](int64_t first, int64_t end) {
    const Upsample<Out> upsample = problem;  // a local copy cannot alias the bytes written
    const Marked marked(upsample);
    std::vector<Taps> across(upsample.columns);
    int left = upsample.columns, right = 0;
    for (int x = 0; x < upsample.columns; ++x) {
      across[x] = taps_at(upsample.across, x);
      if (marked.columns[across[x].low] | marked.columns[across[x].high]) {
        left = std::min(left, x), right = x + 1;
      }
    }
    // Neighbouring source rows differ in parity, so each has its own slot.
    std::vector<float> slots(2 * upsample.columns);
    int kept[2] = {-1, -1};
    const auto stretched = [&](int row) {
      float* slot = slots.data() + row % 2 * upsample.columns;
      if (std::exchange(kept[row % 2], row) != row) {
        const float* source = upsample.map + int64_t{row} * upsample.across.source_size;
        for (int x = left; x < right; ++x) slot[x] = across[x].blend(source);
      }
      return slot;
    };
    for (int64_t y = first; y < end; ++y) {
      const Taps down = taps_at(upsample.down, y);
      Out* out = upsample.out + y * upsample.columns;
      std::fill_n(out, upsample.columns, 0);
      if (!(marked.rows[down.low] | marked.rows[down.high])) continue;
      const float *above = stretched(down.low), *below = stretched(down.high);
#pragma omp simd
      for (int x = left; x < right; ++x) {
        out[x] = upsample.finish(down.blend(above[x], below[x]));
      }
    }
  });
}

template void run(const Context&, const Upsample<float>&);
template void run(const Context&, const Upsample<uint8_t>&);

}  // namespace rise::cpu
