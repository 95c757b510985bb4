// Moves a map's edges onto the picture's: rounds of averaging over neighbours of like colour, after
// Araslanov and Roth (CVPR 2020). Colour differences count relative to their local deviation, so
// that the faint outline of a camouflaged animal holds as well as a bold one.
//
// Work happens at half the picture's side, on planes with a replicated margin, so that every
// neighbour lies at a fixed offset.
#pragma once

#include "shared/pixelwise.h"

#ifdef __CUDACC__
#define RISE_UNROLL _Pragma("unroll")
#else
#define RISE_UNROLL _Pragma("GCC unroll 32")
#endif

namespace rise {

constexpr int kNeighbours = 32;  // eight directions at distances 1, 2, 4 and 8
constexpr int kMargin = 8;
constexpr float kEdgeScale = 0.3f;  // in local deviations, summed over the three channels
constexpr float kAnchor = 0.05f;    // each round's pull back to the start, which keeps thin parts

struct Planes {
  static constexpr int kColours = 0, kStart = 3, kRounds = 4, kWeights = 6;
  static constexpr int kCount = kWeights + kNeighbours;

  float* values;  // [images, kCount, stride, stride]
  int images, side;

  constexpr int stride() const { return side + 2 * kMargin; }
  constexpr int64_t area() const { return int64_t{stride()} * stride(); }

  // y and x run from -kMargin.
  RISE_SHARED float* at(int image, int plane, int y, int x) const {
    return values + (int64_t{image} * kCount + plane) * area() + (y + kMargin) * stride() +
           kMargin + x;
  }

  RISE_SHARED int offset(int neighbour) const {
    const int cell = neighbour % 8 + (neighbour % 8 >= 4), distance = 1 << neighbour / 8;
    return ((cell / 3 - 1) * stride() + cell % 3 - 1) * distance;
  }
};

// Fills the colour planes (brightness, red less green, yellow less blue) and the map's.
struct SmoothStart {
  const uint8_t* pictures;  // [images, 2 * side, 2 * side, 3]
  const float* maps;        // [images, map_side, map_side]
  Planes planes;
  int map_side;

  constexpr Extent extent() const { return {planes.images, planes.stride(), planes.stride()}; }

  RISE_SHARED void operator()(int image, int row, int column) const {
    const int side = planes.side;
    const int y = clamp(row - kMargin, 0, side - 1), x = clamp(column - kMargin, 0, side - 1);
    const uint8_t* top = pictures + ((int64_t{image} * side + y) * 2 * side + x) * 6;
    const auto mean = [&](int c) {
      return (top[c] + top[c + 3] + top[6 * side + c] + top[6 * side + c + 3]) / 4.f;
    };
    const float red = mean(0), green = mean(1), blue = mean(2);
    const Axis axis = stretched_axis(map_side, side);
    const float value = sample(maps + int64_t{image} * map_side * map_side, axis, axis, y, x);

    float* out = planes.at(image, 0, row - kMargin, column - kMargin);
    out[0] = (red + green + blue) / 3;
    out[planes.area()] = red - green;
    out[2 * planes.area()] = (red + green) / 2 - blue;
    for (int plane = Planes::kStart; plane < Planes::kWeights; ++plane) {
      out[plane * planes.area()] = value;
    }
  }
};

// The pixel itself weighs 1, so one that is unlike all its neighbours keeps its value.
struct SmoothWeights {
  Planes planes;

  constexpr Extent extent() const { return {planes.images, planes.side, planes.side}; }

  RISE_SHARED float strictness(const float* colour) const {
    float sum = 0, squares = 0;
    RISE_UNROLL
    for (int n = 0; n < kNeighbours; ++n) {
      const float difference = colour[planes.offset(n)] - *colour;
      sum += difference;
      squares += difference * difference;
    }
    const float variance = (squares - sum * sum / kNeighbours) / kNeighbours;
    return 1 / (kEdgeScale * sqrtf(variance > 1e-4f ? variance : 1e-4f));
  }

  RISE_SHARED void operator()(int image, int y, int x) const {
    const float* light = planes.at(image, Planes::kColours, y, x);
    const float *red = light + planes.area(), *yellow = red + planes.area();
    const float by_light = strictness(light), by_red = strictness(red);
    const float by_yellow = strictness(yellow);
    float* weights = planes.at(image, Planes::kWeights, y, x);
    RISE_UNROLL
    for (int n = 0; n < kNeighbours; ++n) {
      const int to = planes.offset(n);
      weights[n * planes.area()] =
          decay(fabsf(light[to] - *light) * by_light + fabsf(red[to] - *red) * by_red +
                fabsf(yellow[to] - *yellow) * by_yellow);
    }
  }
};

// Rounds write to two planes in turn, whose margins keep the start's values.
struct SmoothRound {
  Planes planes;
  int round;

  constexpr Extent extent() const { return {planes.images, planes.side, planes.side}; }

  RISE_SHARED void operator()(int image, int y, int x) const {
    const float* map = planes.at(image, Planes::kRounds + (round + 1) % 2, y, x);
    const float* weights = planes.at(image, Planes::kWeights, y, x);
    float sum = *map, total = 1;
    RISE_UNROLL
    for (int n = 0; n < kNeighbours; ++n) {
      sum += weights[n * planes.area()] * map[planes.offset(n)];
      total += weights[n * planes.area()];
    }
    *planes.at(image, Planes::kRounds + round % 2, y, x) =
        (1 - kAnchor) * sum / total + kAnchor * *planes.at(image, Planes::kStart, y, x);
  }
};

}  // namespace rise
