// A token's row stays in the first-level cache from the first loop to the last.
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/quantise.h"
#include "cpu/team.h"

namespace rise::cpu {
namespace {

void store(float& to, float value) { to = value; }

void store(int8_t& to, float value) { to = nearest<int8_t>(value); }

void store(BFloat& to, float value) {
  const uint32_t bits = bit_cast<uint32_t>(value);
  to.bits = value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0;
}

// By Abramowitz and Stegun's 7.1.28: within 3e-7 of erf, and free of exponentials.
float gelu(float value) {
  const float x = fabsf(value) * 0.70710678f;
  float base = 0.0000430638f;
  base = base * x + 0.0002765672f;
  base = base * x + 0.0001520143f;
  base = base * x + 0.0092705272f;
  base = base * x + 0.0422820123f;
  base = base * x + 0.0705230784f;
  base = base * x + 1;
  base *= base;
  base *= base;
  base *= base;
  const float tail = 0.5f / (base * base);
  return value * (value > 0 ? 1 - tail : tail);
}

void add_and_normalise(float* row, float* stream, int width, float eps) {
  const Team team;
  const float mean = team.sum(width, [&](int c) { return stream[c] += row[c]; }) / width;
  const float squares =
      team.sum(width, [&](int c) { return (stream[c] - mean) * (stream[c] - mean); });
  const float scale = 1 / sqrtf(squares / width + eps);
  for (int c = 0; c < width; ++c) row[c] = (stream[c] - mean) * scale;
}

}  // namespace

template <class Raw, class Out>
void run(const Context& context, const TokenPass<Raw, Out>& problem) {
  parallel_ranges(context, problem.tokens, 32, [&](int64_t first, int64_t end) {
    const TokenPass<Raw, Out> pass = problem;  // a local copy cannot alias the bytes written
    const int width = pass.width;
    std::vector<float> values(width);
    float* row = values.data();
    for (int64_t token = first; token < end; ++token) {
      const Raw* raw = pass.raw + token * width;
      const float token_scale = pass.token_scale(token);
      for (int c = 0; c < width; ++c) {
        row[c] = to_float(raw[c]) * token_scale * pass.column_scales[c] + pass.bias[c];
      }
      if (pass.step == Step::kGelu) {
        for (int c = 0; c < width; ++c) row[c] = gelu(row[c]);
      } else if (pass.step == Step::kResidualNorm) {
        add_and_normalise(row, pass.stream + token * width, width, pass.norm_eps);
      }
      float factor = 1;
      if (pass.out_scales) {
        pass.out_scales[token] = quantisation_scale(largest_magnitude(row, width), INT8_MAX);
        factor = 1 / pass.out_scales[token];
      }
      Out* out = pass.out + token * width;
#pragma omp simd
      for (int c = 0; c < width; ++c) store(out[c], row[c] * factor);
    }
  });
}

template void run(const Context&, const TokenPass<int32_t, int8_t>&);
template void run(const Context&, const TokenPass<int32_t, BFloat>&);
template void run(const Context&, const TokenPass<int32_t, float>&);
template void run(const Context&, const TokenPass<BFloat, int8_t>&);
template void run(const Context&, const TokenPass<BFloat, BFloat>&);
template void run(const Context&, const TokenPass<BFloat, float>&);
template void run(const Context&, const TokenPass<float, int8_t>&);
template void run(const Context&, const TokenPass<float, BFloat>&);
template void run(const Context&, const TokenPass<float, float>&);

}  // namespace rise::cpu
