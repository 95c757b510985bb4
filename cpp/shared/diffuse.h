// Averages a map over each patch's look-alikes in its own image, weighted by softmax(cosine / T).
#pragma once

#include "shared/team.h"

namespace rise {

// A team takes a band of an image's patches, so that even one image keeps several teams busy.
constexpr int kBand = 128;

constexpr int64_t diffuse_workspace(int patches) {
  return padded(patches) * ceil_div(patches, kBand);
}

template <class Unit>
struct Diffuse {
  const Unit* cosines;  // [images, padded(patches), padded(patches)]
  const float* maps;    // [images, patches]
  float* workspace;     // [images, diffuse_workspace(patches)]
  float* out;           // [images, patches]
  int images, patches;
  float temperature;

  constexpr int bands() const { return ceil_div(patches, kBand); }
};

// A patch with no direction, which is unlike even itself, gets the plain mean.
template <class Team, class Unit>
RISE_SHARED void work_as(Team& team, const Diffuse<Unit>& diffuse, int64_t band) {
  const int64_t image = band / diffuse.bands();
  const int patches = diffuse.patches, stride = padded(patches);
  const int first = band % diffuse.bands() * kBand, rows = clamp(patches - first, 0, kBand);
  const Matrix<Unit> cosines{diffuse.cosines + (image * stride + first) * stride, rows, stride};
  const float* map = diffuse.maps + image * patches;
  float *factors = diffuse.workspace + band * stride, *out = diffuse.out + image * patches + first;
  const float sharpness = 1 / diffuse.temperature;
  const auto weight = [=](float cosine) { return decay((1 - cosine) * sharpness); };

  team.each(stride, [&](int i) { factors[i] = i < patches ? map[i] : 0; });
  team.dots(cosines, factors, weight, [&](int i, float sum) { out[i] = sum; });
  team.each(stride, [&](int i) { factors[i] = i < patches; });
  team.dots(cosines, factors, weight, [&](int i, float total) { out[i] /= total; });
}

}  // namespace rise
