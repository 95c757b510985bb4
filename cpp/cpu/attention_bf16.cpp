// Attention on AVX-512 BF16, whose instruction multiplies pairs of neighbouring values.
//
// A task packs one head's keys and values into such pairs, where they stay in the second-level
// cache, then takes six queries at a time: scores in fp32, softmax, and the weighted sum. Both
// products use one 6 x 64 register tile.
#include <stdexcept>

#include "cpu/kernels.h"

#ifdef __x86_64__
// GCC 12 warns of the undefined vectors in its own header.
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#define RISE_BF16 [[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")]]

namespace rise::cpu {
namespace {

constexpr int kWidth = kHeadWidth, kQueries = 6, kLanes = 16, kVectors = kWidth / kLanes;

struct alignas(64) Pairs {
  uint32_t values[kWidth];
};

struct alignas(64) Floats {
  float values[kWidth];
};

uint32_t pair_of(BFloat low, BFloat high) { return low.bits | uint32_t{high.bits} << 16; }

// tile[q * stride] = the sum over d < depth of left[q]'s d-th pair times right[d].
RISE_BF16 void multiply_tile(const BFloat* const* left, const Pairs* right, int depth, Floats* tile,
                             int stride) {
  __m512 sums[kQueries][kVectors] = {};
  for (int d = 0; d < depth; ++d) {
#pragma GCC unroll 6
    for (int q = 0; q < kQueries; ++q) {
      int32_t pair;
      memcpy(&pair, left[q] + 2 * d, sizeof pair);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[q][v] = _mm512_dpbf16_ps(sums[q][v], (__m512bh)_mm512_set1_epi32(pair),
                                      (__m512bh)_mm512_load_si512(right[d].values + v * kLanes));
      }
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kQueries * kVectors; ++i) {
    const int q = i / kVectors, v = i % kVectors;
    _mm512_store_ps(tile[q * stride].values + v * kLanes, sums[q][v]);
  }
}

// 2^x for x <= 0, to 1e-4: far finer than the bf16 that it is rounded to.
RISE_BF16 __m512 power_of_two(__m512 x) {
  x = _mm512_max_ps(_mm512_set1_ps(kLeastPower), x);
  const __m512 fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF);
  __m512 value = _mm512_set1_ps(kPowerOfTwo[0]);
  for (int i = 1; i < 4; ++i) value = value * fraction + kPowerOfTwo[i];
  return _mm512_scalef_ps(value, x);
}

// Writes the softmax's numerators and returns their sum. `count` is a multiple of kWidth.
RISE_BF16 float exponentiate(const float* scores, int count, BFloat* weights) {
  __m512 top = _mm512_load_ps(scores), total = {};
  for (int i = kLanes; i < count; i += kLanes) top = _mm512_max_ps(top, _mm512_load_ps(scores + i));
  const float shift = _mm512_reduce_max_ps(top) * kScoreScale;
  for (int i = 0; i < count; i += 2 * kLanes) {
    const __m512 low = power_of_two(_mm512_load_ps(scores + i) * kScoreScale - shift);
    const __m512 high = power_of_two(_mm512_load_ps(scores + i + kLanes) * kScoreScale - shift);
    total += low + high;
    _mm512_storeu_si512(weights + i, (__m512i)_mm512_cvtne2ps_pbh(high, low));
  }
  return _mm512_reduce_add_ps(total);
}

RISE_BF16 void attend(const Head<BFloat>& head) {
  const int tokens = head.tokens, blocks = ceil_div(tokens, kWidth), slots = blocks * kWidth;
  std::vector<Pairs> keys(slots / 2), values(slots / 2);
  for (int token = 0; token < tokens; ++token) {
    const BFloat *key = head.key(token), *value = head.value(token);
    Pairs* block = &keys[token / kWidth * kWidth / 2];
    for (int d = 0; d < kWidth / 2; ++d) {
      block[d].values[token % kWidth] = pair_of(key[2 * d], key[2 * d + 1]);
    }
    for (int c = 0; c < kWidth; ++c) {
      values[token / 2].values[c] |= uint32_t{value[c].bits} << token % 2 * 16;
    }
  }

  std::vector<Floats> scores(kQueries * blocks);
  std::vector<BFloat> weights(kQueries * slots);
  for (int query = head.first; query < head.end; query += kQueries) {
    const BFloat* left[kQueries];
    for (int q = 0; q < kQueries; ++q) left[q] = head.query(std::min(query + q, head.end - 1));
    for (int b = 0; b < blocks; ++b) {
      multiply_tile(left, &keys[b * kWidth / 2], kWidth / 2, &scores[b], blocks);
    }
    float totals[kQueries];
    for (int q = 0; q < kQueries; ++q) {
      float* row = reinterpret_cast<float*>(&scores[q * blocks]);
      std::fill(row + tokens, row + slots, -INFINITY);
      totals[q] = exponentiate(row, slots, &weights[q * slots]);
      left[q] = &weights[q * slots];
    }
    Floats sums[kQueries];
    multiply_tile(left, values.data(), ceil_div(tokens, 2), sums, 1);
    for (int q = 0; q < kQueries && query + q < head.end; ++q) {
      BFloat* out = head.out(query + q);
      for (int c = 0; c < kWidth; c += kLanes) {
        const __m256bh rounded = _mm512_cvtneps_pbh(_mm512_load_ps(sums[q].values + c) / totals[q]);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + c), (__m256i)rounded);
      }
    }
  }
}

}  // namespace
}  // namespace rise::cpu
#endif

namespace rise::cpu {

void run(const Context& context, const Attention<BFloat>& attention) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bf16")) return for_each_head(context, attention, attend);
#endif
  throw std::runtime_error("attention in bf16 needs AVX-512 BF16");
}

}  // namespace rise::cpu
