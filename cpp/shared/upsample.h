// A map, sampled bilinearly at an image's own size, and cut into a mask on the way.
#pragma once

#include <type_traits>

#include "shared/pixelwise.h"

namespace rise {

// `Out` is float for the map itself, or uint8_t for 1 where it exceeds `threshold`.
template <class Out>
struct Upsample {
  const float* map;  // [down.source_size, across.source_size]
  Out* out;          // [rows, columns]
  Axis down, across;
  int rows, columns;
  float threshold;

  constexpr Extent extent() const { return {1, rows, columns}; }

  RISE_SHARED Out finish(float value) const {
    return std::is_same_v<Out, float> ? Out(value) : Out(value > threshold);
  }

  RISE_SHARED void operator()(int, int y, int x) const {
    out[int64_t{y} * columns + x] = finish(sample(map, down, across, y, x));
  }
};

}  // namespace rise
