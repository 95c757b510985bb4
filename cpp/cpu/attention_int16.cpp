// Attention on AVX2, which multiplies pairs of 16-bit integers at up to twice the rate of floats.
//
// A task rounds one head's keys and values into such pairs, where they stay in the second-level
// cache, then takes six queries at a time. Both products use one 6 x 16 register tile.
#include <stdexcept>

#include "cpu/kernels.h"
#include "cpu/quantise.h"

#ifdef __x86_64__
#include <immintrin.h>
#define RISE_AVX2 [[gnu::flatten, gnu::target("avx2,fma")]]

namespace rise::cpu {
namespace {

constexpr int kQueries = 6, kLanes = 8, kStrip = 2 * kLanes, kPairs = kHeadWidth / 2;

// No sum overflows: not the difference of two scores, nor weights that add up to kWhole.
constexpr int kUnits = 4095, kWhole = INT16_MAX;

using Sums [[gnu::vector_size(32)]] = int32_t;

struct alignas(64) Pairs {
  int16_t values[kStrip][2];
};

// tile[q * columns + c] = the sum over d < depth of the d-th pair of row q times right[d]'s c-th.
[[gnu::noinline, gnu::target("avx2")]] void multiply_tile(const int16_t* left, const Pairs* right,
                                                          int depth, int32_t* tile, int columns) {
  Sums sums[kQueries][2] = {};
  for (int d = 0; d < depth; ++d) {
    const __m256i* strip = reinterpret_cast<const __m256i*>(right + d);
#pragma GCC unroll 6
    for (int q = 0; q < kQueries; ++q) {
      int32_t pair;
      memcpy(&pair, left + 2 * (q * depth + d), sizeof pair);
      for (int v = 0; v < 2; ++v) {
        sums[q][v] += (Sums)_mm256_madd_epi16(_mm256_set1_epi32(pair), strip[v]);
      }
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < 2 * kQueries; ++i) {
    memcpy(tile + i / 2 * columns + i % 2 * kLanes, &sums[i / 2][i % 2], sizeof(Sums));
  }
}

void round_row(const float* row, int width, float factor, int16_t* out) {
#pragma omp simd
  for (int c = 0; c < width; ++c) out[c] = nearest<int16_t>(row[c] * factor);
}

// Strips of columns for `multiply_tile`, and what a unit in them stands for.
struct Packed {
  std::vector<Pairs> keys, values;
  float key_scale, value_scale;
};

Packed pack(const Head<float>& head, int slots) {
  float largest_key = 0, largest_value = 0;
  for (int token = 0; token < head.tokens; ++token) {
    largest_key = largest_magnitude(head.key(token), kHeadWidth, largest_key);
    largest_value = largest_magnitude(head.value(token), kHeadWidth, largest_value);
  }
  const size_t size = slots / kStrip * kPairs;
  Packed packed{std::vector<Pairs>(size), std::vector<Pairs>(size),
                quantisation_scale(largest_key, kUnits), quantisation_scale(largest_value, kUnits)};
  for (int token = 0; token < head.tokens; ++token) {
    int16_t key[kHeadWidth], value[kHeadWidth];
    round_row(head.key(token), kHeadWidth, 1 / packed.key_scale, key);
    round_row(head.value(token), kHeadWidth, 1 / packed.value_scale, value);
    Pairs* keys = &packed.keys[token / kStrip * kPairs];
    for (int d = 0; d < kPairs; ++d) memcpy(keys[d].values[token % kStrip], key + 2 * d, 4);
    for (int strip = 0; strip < kHeadWidth / kStrip; ++strip) {
      Pairs& pairs = packed.values[(strip * slots + token) / 2];
      for (int c = 0; c < kStrip; ++c) pairs.values[c][token % 2] = value[strip * kStrip + c];
    }
  }
  return packed;
}

// Writes weights that add up to about kWhole. `powers` is working space.
void softmax(const int32_t* scores, int count, float scale, float* powers, int16_t* weights) {
  int32_t top = INT32_MIN;
  for (int i = 0; i < count; ++i) top = std::max(top, scores[i]);
  // A bound on the integers is far cheaper than one on the powers.
  const int32_t lowest = clamp(kLeastPower / scale, float(INT32_MIN), 0.f);
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (int i = 0; i < count; ++i) {
    total += powers[i] = two_to_the(std::max(scores[i] - top, lowest) * scale);
  }
  round_row(powers, count, kWhole / total, weights);
}

RISE_AVX2 void attend(const Head<float>& head) {
  const int slots = ceil_div(head.tokens, kStrip) * kStrip;
  const Packed packed = pack(head, slots);
  std::vector<int32_t> scores(kQueries * slots);
  std::vector<int16_t> weights(kQueries * slots);
  std::vector<float> powers(slots);
  for (int first = head.first; first < head.end; first += kQueries) {
    const int count = std::min(kQueries, head.end - first);
    int16_t queries[kQueries * kHeadWidth] = {};
    float scales[kQueries];
    for (int q = 0; q < count; ++q) {
      const float* query = head.query(first + q);
      const float scale = quantisation_scale(largest_magnitude(query, kHeadWidth), kUnits);
      round_row(query, kHeadWidth, 1 / scale, queries + q * kHeadWidth);
      scales[q] = scale * packed.key_scale * kScoreScale;
    }
    for (int c = 0; c < slots; c += kStrip) {
      multiply_tile(queries, &packed.keys[c / kStrip * kPairs], kPairs, &scores[c], slots);
    }
    for (int q = 0; q < count; ++q) {
      if (!std::isfinite(scales[q])) continue;  // its result becomes NaN
      softmax(&scores[q * slots], head.tokens, scales[q], powers.data(), &weights[q * slots]);
    }
    int32_t sums[kQueries * kHeadWidth];
    for (int c = 0; c < kHeadWidth; c += kStrip) {
      const Pairs* strip = &packed.values[c / kStrip * slots / 2];
      multiply_tile(weights.data(), strip, slots / 2, sums + c, kHeadWidth);
    }
    for (int q = 0; q < count; ++q) {
      const float scale = std::isfinite(scales[q]) ? packed.value_scale / kWhole : NAN;
      float* out = head.out(first + q);
      for (int c = 0; c < kHeadWidth; ++c) out[c] = sums[q * kHeadWidth + c] * scale;
    }
  }
}

}  // namespace
}  // namespace rise::cpu
#endif

namespace rise::cpu {

void run(const Context& context, const Attention<float>& attention) {
#ifdef __x86_64__
  if (context.level != Level::kPortable) return for_each_head(context, attention, attend);
#endif
  throw std::runtime_error("attention in 16-bit integers needs AVX2");
}

}  // namespace rise::cpu
