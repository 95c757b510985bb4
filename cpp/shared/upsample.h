// A map, sampled bilinearly at an image's own size, and cut into a mask on the way.
#pragma once

#include <type_traits>

#include "shared/numbers.h"

namespace rise {

// Output sample i lies at `start + i * step` in the source, whose samples lie at whole numbers.
struct Axis {
  float start, step;
  int source_size;
};

constexpr Axis stretched_axis(int source_size, int size, bool align_corners) {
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
};

RISE_SHARED Taps taps_at(const Axis& axis, int index) {
  const float place = clamp(axis.start + index * axis.step, 0.f, axis.source_size - 1.f);
  const int low = int(place);
  return {low, low + 1 < axis.source_size ? low + 1 : low, place - low};
}

// `Out` is float for the map itself, or uint8_t for 1 where it exceeds `threshold`.
template <class Out>
struct Upsample {
  const float* map;  // [down.source_size, across.source_size]
  Out* out;          // [rows, columns]
  Axis down, across;
  int rows, columns;
  float threshold;

  RISE_SHARED float along_row(int source_row, const Taps& taps) const {
    const float* row = map + int64_t{source_row} * across.source_size;
    return taps.blend(row[taps.low], row[taps.high]);
  }

  RISE_SHARED Out finish(float value) const {
    return std::is_same_v<Out, float> ? Out(value) : Out(value > threshold);
  }
};

}  // namespace rise
