// The second eigenvector of a graph's normalised affinity D^-1/2 W D^-1/2.
//
// Lanczos with full reorthogonalisation. The first eigenvector, D^1/2 1, is known and stands in
// row 0 of the basis, so the top Ritz pair of the remaining space is the one we want.
#pragma once

#include "shared/team.h"
#include "shared/tridiagonal.h"

namespace rise {

constexpr int kLanczosSteps = 64;   // the basis is restarted from its best vector when full
constexpr int kLanczosRounds = 16;  // only eigenvalues too close to tell apart use them all
constexpr int kStepsPerCheck = 4;   // the tridiagonal solve is serial, so it is done sparingly

struct Eigenpair {
  float value, residual;
};

template <class Team, class Unit>
class SpectralSolver {
 public:
  static constexpr int64_t workspace_floats(int nodes) {
    return (kLanczosSteps + 4) * padded(nodes) + 5 * padded(kLanczosSteps + 1) + padded(2);
  }

  // `cosines` is square, with a zero diagonal; negative values count as zero.
  RISE_SHARED SpectralSolver(Team& team, Matrix<Unit> cosines, Arena arena)
      : team_(team),
        cosines_(cosines),
        nodes_(cosines.rows),
        stride_(cosines.columns),
        basis_(arena.take(int64_t{kLanczosSteps + 2} * stride_)),
        scale_(arena.take(stride_)),
        scratch_(arena.take(stride_)),
        overlaps_(arena.take(kLanczosSteps + 1)),
        diagonal_(arena.take(kLanczosSteps + 1)),
        beside_(arena.take(kLanczosSteps + 1)),
        ritz_(arena.take(kLanczosSteps + 1)),
        pivots_(arena.take(kLanczosSteps + 1)),
        pair_(arena.take(2)) {}

  // Finds the degrees and returns their sum. Comes before `solve`.
  RISE_SHARED float measure_degrees() {
    float* first = basis(0);
    team_.each(stride_, [&](int i) {
      scratch_[i] = 1;
      first[i] = scale_[i] = 0;
    });
    team_.dots(cosines_, scratch_, PositivePart{}, [&](int i, float degree) {
      first[i] = sqrtf(degree);
      scale_[i] = degree > 0 ? 1 / first[i] : 0;
    });
    const float length = normalise(first);
    return length * length;
  }

  // Writes D^-1/2 times the eigenvector to embedding[nodes]. A node without edges gets zero.
  RISE_SHARED Eigenpair solve(float tolerance, float* embedding) {
    float* best = basis(1);
    team_.each(stride_, [&](int i) { best[i] = scale_[i] > 0 ? noise(i) : 0; });
    Eigenpair pair{0, INFINITY};
    for (int round = 0; round < kLanczosRounds && pair.residual > tolerance; ++round) {
      orthonormalise(1);
      int steps = 0;
      while (steps < kLanczosSteps && pair.residual > tolerance) {
        const bool exhausted = extend_basis(++steps) <= tolerance;
        if (exhausted || steps % kStepsPerCheck == 0) pair = top_ritz_pair(steps);
      }
      team_.each(stride_, [&](int i) { scratch_[i] = 0; });
      team_.add_rows(Matrix<float>{best, steps, stride_}, ritz_, 1.f, scratch_);
      team_.each(stride_, [&](int i) { best[i] = scratch_[i]; });
    }
    team_.each(nodes_, [&](int i) { embedding[i] = best[i] * scale_[i]; });
    return pair;
  }

 private:
  static_assert(kLanczosSteps % kStepsPerCheck == 0, "a full basis must end with a check");

  RISE_SHARED float* basis(int row) const { return basis_ + int64_t{row} * stride_; }

  // A fixed start with no structure that an image could be orthogonal to.
  RISE_SHARED static float noise(uint32_t index) {
    uint32_t hash = (index + 1) * 0x9e3779b1u;
    hash = (hash ^ hash >> 15) * 0x85ebca6bu;
    return ((hash ^ hash >> 13) >> 8) * 0x1p-23f - 1;
  }

  RISE_SHARED float normalise(float* vector) {
    const float length = sqrtf(team_.sum(stride_, [&](int i) { return vector[i] * vector[i]; }));
    const float scale = length > 0 ? 1 / length : 0;
    team_.each(stride_, [&](int i) { vector[i] *= scale; });
    return length;
  }

  struct Remainder {
    float overlap_with_previous, length;
  };

  // Gram-Schmidt against the rows before, twice: once loses orthogonality in single precision.
  RISE_SHARED Remainder orthonormalise(int row) {
    const Matrix<float> before{basis_, row, stride_};
    float overlap = 0;
    for (int pass = 0; pass < 2; ++pass) {
      team_.dots(before, basis(row), Unchanged{}, [&](int i, float dot) { overlaps_[i] = dot; });
      overlap += overlaps_[row - 1];
      team_.add_rows(before, overlaps_, -1.f, basis(row));
    }
    return {overlap, normalise(basis(row))};
  }

  // One Lanczos step: row `step` begets the next. Returns the length of what was new in it.
  RISE_SHARED float extend_basis(int step) {
    const float* current = basis(step);
    float* next = basis(step + 1);
    team_.each(stride_, [&](int i) {
      scratch_[i] = current[i] * scale_[i];
      next[i] = 0;
    });
    team_.dots(cosines_, scratch_, PositivePart{},
               [&](int i, float dot) { next[i] = dot * scale_[i]; });
    const Remainder remainder = orthonormalise(step + 1);
    team_.once([&] {
      diagonal_[step - 1] = remainder.overlap_with_previous;
      beside_[step - 1] = remainder.length;
    });
    return remainder.length;
  }

  RISE_SHARED Eigenpair top_ritz_pair(int steps) {
    team_.once([&] {
      pair_[0] = top_eigenpair({diagonal_, beside_, steps}, ritz_, pivots_);
      pair_[1] = beside_[steps - 1] * ritz_[steps - 1];
    });
    return {pair_[0], pair_[1]};
  }

  Team& team_;
  Matrix<Unit> cosines_;
  int nodes_, stride_;
  float *basis_, *scale_, *scratch_, *overlaps_, *diagonal_, *beside_, *ritz_, *pivots_, *pair_;
};

}  // namespace rise
