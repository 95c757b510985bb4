// Cuts a box out of a picture for the backbone, and pastes the box's map back.
//
// A box is (left, top, right, bottom) in fractions of the picture, read on the device so that the
// host need not know it. Left beyond right mirrors the crop.
#pragma once

#include "shared/pixelwise.h"

namespace rise {

// The source pixels under one output pixel's triangle filter, which widens when shrinking.
struct Window {
  int first, end;
  float centre, slope, total;

  RISE_SHARED Window(float from, float to, int source_size, int size, int index) {
    const float start = clamp(from, 0.f, 1.f) * source_size;
    const float step = (clamp(to, 0.f, 1.f) * source_size - start) / size;
    const float reach = fabsf(step) > 1 ? fabsf(step) : 1;
    centre = start + (index + 0.5f) * step;
    slope = 1 / reach;
    first = clamp(int(centre - reach + 0.5f), 0, source_size - 1);
    end = clamp(int(centre + reach + 0.5f), first + 1, source_size);
    total = 0;
    for (int i = first; i < end; ++i) total += height(i);
  }

  RISE_SHARED float height(int i) const {
    return clamp(1 - fabsf(i + 0.5f - centre) * slope, 0.f, 1.f);
  }
  RISE_SHARED float weight(int i) const { return height(i) / total; }
};

RISE_SHARED int nearest_byte(float value) { return int(clamp(value + 0.5f, 0.f, 255.f)); }

// An antialiased bilinear resize, within a grey level of Pillow's: along rows, then down columns.
struct Crop {
  const uint8_t* picture;  // [height, width, 3]
  const float* box;        // [4]
  uint8_t* out;            // [side, side, 3]
  int height, width, side;

  constexpr Extent extent() const { return {1, side, side}; }
  RISE_SHARED Window across(int x) const { return {box[0], box[2], width, side, x}; }
  RISE_SHARED Window down(int y) const { return {box[1], box[3], height, side, y}; }

  RISE_SHARED void operator()(int, int y, int x) const {
    const Window rows = down(y), columns = across(x);
    float total[3] = {};
    for (int row = rows.first; row < rows.end; ++row) {
      float along[3] = {};
      for (int column = columns.first; column < columns.end; ++column) {
        const uint8_t* pixel = picture + (int64_t{row} * width + column) * 3;
        for (int c = 0; c < 3; ++c) along[c] += columns.weight(column) * pixel[c];
      }
      for (int c = 0; c < 3; ++c) total[c] += rows.weight(row) * nearest_byte(along[c]);
    }
    for (int c = 0; c < 3; ++c) out[(int64_t{y} * side + x) * 3 + c] = nearest_byte(total[c]);
  }
};

// Samples the whole picture's map, and blends the crop's map in over its box.
struct Paste {
  const float* wholes;  // [images, map_side, map_side]
  const float* crops;   // the same
  const float* boxes;   // [images, 4]
  float* out;           // [images, side, side]
  int images, map_side, side;
  float crop_weight;

  constexpr Extent extent() const { return {images, side, side}; }

  RISE_SHARED Axis into_crop(float from, float to) const {
    const float step = map_side / ((to - from) * side);
    return {(0.5f - from * side) * step - 0.5f, step, map_side};
  }

  RISE_SHARED bool covers(const Axis& axis, int index) const {
    const float place = axis.start + index * axis.step;
    return (place >= -0.5f) & (place <= map_side - 0.5f);
  }

  RISE_SHARED void operator()(int image, int y, int x) const {
    const float* box = boxes + image * 4;
    const int64_t map = int64_t{image} * map_side * map_side;
    const Axis plain = stretched_axis(map_side, side);
    const Axis across = into_crop(box[0], box[2]), down = into_crop(box[1], box[3]);
    const float whole = sample(wholes + map, plain, plain, y, x);
    const float crop = sample(crops + map, down, across, y, x);
    const float weight = covers(across, x) & covers(down, y) ? crop_weight : 0;
    out[(int64_t{image} * side + y) * side + x] = whole + weight * (crop - whole);
  }
};

}  // namespace rise
