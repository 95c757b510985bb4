// Splits an image's patches into foreground and background: spectral embedding, exact 2-means,
// border prior.
#pragma once

#include "shared/spectral.h"

namespace rise {

template <class Unit>
struct Split {
  Unit* cosines;         // [images, padded(patches), padded(patches)]; the diagonal is overwritten
  const float* lengths;  // [images, padded(patches)]
  float* workspace;      // [images, split_workspace(patches)]
  uint8_t* masks;        // [images, rows, columns]
  float* embeddings;     // [images, rows, columns]
  float* eigenpairs;     // [images, 2]: value and residual
  int images, rows, columns;
  float tolerance;
};

constexpr int64_t split_workspace(int patches) {
  return padded(patches) + SpectralSolver<char, float>::workspace_floats(patches);
}

// The largest value of the lower cluster in the best 2-means split of sorted values. The best
// split has the greatest between-cluster variance, (centred prefix sum)^2 / (n (size - n)).
RISE_SHARED float two_means_cut(const float* sorted, int size) {
  double mean = 0;
  for (int i = 0; i < size; ++i) mean += sorted[i];
  mean /= size;

  double prefix = 0, best_square = 0, best_pairs = 1;
  float cut = sorted[size - 1];
  for (int n = 1; n < size; ++n) {
    prefix += sorted[n - 1] - mean;
    const double square = prefix * prefix, pairs = double(n) * (size - n);
    if (sorted[n - 1] < sorted[n] && square * best_pairs > best_square * pairs) {
      best_square = square;
      best_pairs = pairs;
      cut = sorted[n - 1];
    }
  }
  return cut;
}

// Whether the patches above the cut are the foreground: the side with less of the border, then
// the smaller side, then the side without the first patch.
template <class Team>
RISE_SHARED bool upper_is_foreground(Team& team, const float* embedding, float cut, int rows,
                                     int columns) {
  const auto side = [&](int i) { return embedding[i] > cut ? 1 : -1; };
  const int border_lead = team.sum(rows * columns, [&](int i) {
    const int y = i / columns, x = i % columns;
    return y == 0 || x == 0 || y == rows - 1 || x == columns - 1 ? side(i) : 0;
  });
  if (border_lead != 0) return border_lead < 0;
  const int size_lead = team.sum(rows * columns, side);
  return (size_lead != 0 ? size_lead : side(0)) < 0;
}

// Features that are not finite, all alike or all unrelated give an empty mask.
template <class Team, class Unit>
RISE_SHARED void work_as(Team& team, const Split<Unit>& split, int64_t image) {
  constexpr float kAlike = sizeof(Unit) == sizeof(float) ? 1 - 1e-5f : 1 - 1e-3f;
  const int patches = split.rows * split.columns, stride = padded(patches);
  Unit* cosines = split.cosines + image * stride * stride;
  const float* lengths = split.lengths + image * stride;
  uint8_t* mask = split.masks + image * patches;
  float* embedding = split.embeddings + image * patches;
  Arena arena{split.workspace + image * split_workspace(patches)};
  float* sorted = arena.take(patches);

  team.each(patches, [&](int i) {
    cosines[int64_t{i} * stride + i] = Unit{};
    mask[i] = 0;
    embedding[i] = 0;
  });
  SpectralSolver<Team, Unit> solver(team, {cosines, patches, stride}, arena);
  const float volume = solver.measure_degrees();
  const bool finite = team.sum(patches, [&](int i) { return lengths[i] < INFINITY ? 0 : 1; }) == 0;
  const bool splits = finite && volume > 0 && volume < kAlike * patches * (patches - 1.f);

  const Eigenpair pair = splits ? solver.solve(split.tolerance, embedding) : Eigenpair{NAN, NAN};
  team.once([&] {
    split.eigenpairs[2 * image] = pair.value;
    split.eigenpairs[2 * image + 1] = pair.residual;
  });
  if (!splits) return;

  team.each(patches, [&](int i) {
    sorted[rank_of(embedding, patches, i, [](int) { return true; })] = embedding[i];
  });
  team.once([&] { sorted[0] = two_means_cut(sorted, patches); });
  const float cut = sorted[0];
  const bool upper = upper_is_foreground(team, embedding, cut, split.rows, split.columns);
  team.each(patches, [&](int i) {
    mask[i] = (embedding[i] > cut) == upper;
    if (!upper) embedding[i] = -embedding[i];
  });
}

}  // namespace rise
