// Pools both sides of a mask and picks each side's prototypes by their cosine to the other side.
#pragma once

#include "shared/team.h"

namespace rise {

// Sides are ordered foreground, background; rules are ordered boundary, argmin, mean.
template <class Unit>
struct Pick {
  const Unit* unit;      // [images, padded(patches), padded(width)]
  const float* lengths;  // [images, padded(patches)]
  const uint8_t* masks;  // [images, patches]
  float* workspace;      // [images, pick_workspace(patches, width)]
  float* similarities;   // [images]: cosine between the sides' means
  float* crossings;      // [images, patches]: cosine to the other side's mean
  float* prototypes;     // [images, 3 rules, 2 sides, width]
  int32_t* places;       // [images, 3 rules, 2 sides]: the patch picked, or -1
  int images, patches, width;
};

constexpr int64_t pick_workspace(int patches, int width) {
  return padded(patches) + 2 * padded(width);
}

// The mean of one side's raw features, at unit length. False where it has no direction.
template <class Team, class Unit, class OnSide>
RISE_SHARED bool pool_side(Team& team, Matrix<Unit> unit, const float* lengths, OnSide on_side,
                           float* weights, float* mean) {
  team.each(unit.rows, [&](int i) { weights[i] = on_side(i) ? lengths[i] : 0; });
  team.each(unit.columns, [&](int c) { mean[c] = 0; });
  team.add_rows(unit, weights, 1.f / unit.rows, mean);
  const float length = sqrtf(team.sum(unit.columns, [&](int c) { return mean[c] * mean[c]; }));
  team.each(unit.columns, [&](int c) { mean[c] /= length; });
  return length > 0 && length < INFINITY;
}

// An image with an empty side, or with features that are not finite, gives NaN throughout.
template <class Team, class Unit>
RISE_SHARED void work_as(Team& team, const Pick<Unit>& pick, int64_t image) {
  const int patches = pick.patches, width = pick.width, stride = padded(width);
  const Matrix<Unit> unit{pick.unit + image * padded(patches) * stride, patches, stride};
  const float* lengths = pick.lengths + image * padded(patches);
  const uint8_t* mask = pick.masks + image * patches;
  float* crossing = pick.crossings + image * patches;
  float* prototypes = pick.prototypes + image * 6 * width;
  int32_t* chosen = pick.places + image * 6;
  Arena arena{pick.workspace + image * pick_workspace(patches, width)};
  float* weights = arena.take(patches);
  float* means = arena.take(2 * stride);
  const auto side_of = [&](int i) { return mask[i] ? 0 : 1; };

  bool pooled = true;
  for (int side = 0; side < 2; ++side) {
    const auto on_side = [&](int i) { return side_of(i) == side; };
    pooled &= pool_side(team, unit, lengths, on_side, weights, means + side * stride);
  }
  const float similarity = team.sum(stride, [&](int c) { return means[c] * means[stride + c]; });
  team.once([&] { pick.similarities[image] = pooled ? similarity : NAN; });
  team.each(6, [&](int i) { chosen[i] = -1; });
  if (!pooled) {
    team.each(patches, [&](int i) { crossing[i] = NAN; });
    team.each(6 * width, [&](int i) { prototypes[i] = NAN; });
    return;
  }

  const int boundary_place = int(sqrtf(float(patches)) + 0.5f);  // the side of a square grid
  for (int side = 0; side < 2; ++side) {
    const auto on_side = [&](int i) { return side_of(i) == side; };
    team.dots(unit, means + (1 - side) * stride, Unchanged{}, [&](int i, float cosine) {
      weights[i] = cosine;
      if (on_side(i)) crossing[i] = cosine;
    });
    const int size = team.sum(patches, [&](int i) { return int(on_side(i)); });
    team.each(patches, [&](int i) {
      if (!on_side(i)) return;
      const int rank = rank_of(weights, patches, i, on_side);
      if (rank == size - boundary_place) chosen[side] = i;
      if (rank == 0) chosen[2 + side] = i;
    });
    if (size >= boundary_place) continue;
    team.once([&] {
      int last = patches - 1;
      while (!on_side(last)) --last;
      chosen[side] = last;
    });
  }
  team.each(6 * width, [&](int i) {
    const int slot = i / width, c = i % width;
    prototypes[i] = slot < 4 ? to_float(unit.row(chosen[slot])[c]) : means[slot % 2 * stride + c];
  });
}

}  // namespace rise
