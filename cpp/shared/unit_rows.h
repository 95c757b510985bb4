// Features as unit rows, laid out for a matrix product, with every view turned back.
#pragma once

#include "shared/numbers.h"

namespace rise {

constexpr int kMaxViews = 8;

// Where the patch at (y, x) of the upright grid lies in a view, in that view's own row order.
// Quarter turns are anticlockwise, as in `numpy.rot90`.
RISE_SHARED int patch_in_view(int view, int y, int x, int rows, int columns) {
  const int up = rows - 1 - y, left = columns - 1 - x;
  switch (view) {
    case 0: return y * columns + x;      // upright
    case 1: return left * rows + y;      // one quarter turn
    case 2: return up * columns + left;  // two
    case 3: return x * rows + up;        // three
    case 4: return y * columns + left;   // mirrored left to right
    case 5: return up * columns + x;     // mirrored top to bottom
    case 6: return x * rows + y;         // transposed
    default: return left * rows + up;    // transposed the other way
  }
}

// Writes rows [first, first + count) of the sequence (image, slot, view). Slots past the last patch
// are padding and hold NaN, as do features that are not finite: no comparison ever counts them.
template <class Feature, class Unit>
struct UnitRows {
  const Feature* features;  // [images, views, rows, columns, width]
  Unit* unit;               // [count, padded(width)]
  float* lengths;           // [count]
  int views, rows, columns, width, slots;
  int64_t first, count;

  // Null for padding.
  RISE_SHARED const Feature* source(int64_t row) const {
    const int64_t place = (first + row) / views;
    const int view = (first + row) % views, slot = place % slots, patches = rows * columns;
    if (slot >= patches) return nullptr;
    const int patch = patch_in_view(view, slot / columns, slot % columns, rows, columns);
    return features + ((place / slots * views + view) * patches + patch) * width;
  }
};

// The factor that brings a row to unit length. A row of zeros stays as it is.
RISE_SHARED float unit_scale(float length) {
  if (!(length < INFINITY)) return NAN;
  return length > 0 ? 1 / length : 0;
}

}  // namespace rise
