// Kernels in which every pixel stands alone are written once, as a problem with an `extent()` and
// an `operator()(image, y, x)`. The CPU vectorises along x; CUDA gives each pixel a thread.
#pragma once

#include "shared/numbers.h"

namespace rise {

struct Extent {
  int images, rows, columns;
};

// Output sample i lies at `start + i * step` in the source, whose samples lie at whole numbers.
struct Axis {
  float start, step;
  int source_size;
};

constexpr Axis stretched_axis(int source_size, int size, bool align_corners = false) {
  if (align_corners) return {0, size > 1 ? float(source_size - 1) / (size - 1) : 0, source_size};
  const float step = float(source_size) / size;
  return {step / 2 - 0.5f, step, source_size};
}

struct Taps {
  int low, high;
  float weight;  // of `high`

  RISE_SHARED float blend(float at_low, float at_high) const {
    return at_low + weight * (at_high - at_low);
  }
  RISE_SHARED float blend(const float* row) const { return blend(row[low], row[high]); }
};

RISE_SHARED Taps taps_at(const Axis& axis, int index) {
  const float place = clamp(axis.start + index * axis.step, 0.f, axis.source_size - 1.f);
  const int low = int(place);
  return {low, low + 1 < axis.source_size ? low + 1 : low, place - low};
}

RISE_SHARED float sample(const float* map, const Axis& down, const Axis& across, int y, int x) {
  const Taps rows = taps_at(down, y), columns = taps_at(across, x);
  return rows.blend(columns.blend(map + int64_t{rows.low} * across.source_size),
                    columns.blend(map + int64_t{rows.high} * across.source_size));
}

}  // namespace rise
