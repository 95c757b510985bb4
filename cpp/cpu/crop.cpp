// The filter is separable: each source row is narrowed once, for all output rows that it feeds.
#include "cpu/kernels.h"
#include "cpu/parallel.h"

namespace rise::cpu {

void run(const Context& context, const Crop& crop) {
  std::vector<Window> windows;
  std::vector<float> weights;
  for (int x = 0; x < crop.side; ++x) {
    const Window& window = windows.emplace_back(crop.across(x));
    for (int i = window.first; i < window.end; ++i) weights.push_back(window.weight(i));
  }
  const Window start = crop.down(0), finish = crop.down(crop.side - 1);
  const int top = std::min(start.first, finish.first), bottom = std::max(start.end, finish.end);
  const int64_t length = crop.side * 3;
  std::vector<uint8_t> narrowed((bottom - top) * length);

  parallel_for(context, bottom - top, 32, [&](int64_t row) {
    const uint8_t* source = crop.picture + (top + row) * crop.width * 3;
    const float* weight = weights.data();
    uint8_t* out = &narrowed[row * length];
    for (const Window& window : windows) {
      float total[3] = {};
      for (int i = window.first; i < window.end; ++i, ++weight) {
        for (int c = 0; c < 3; ++c) total[c] += *weight * source[3 * i + c];
      }
      for (const float value : total) *out++ = nearest_byte(value);
    }
  });
  parallel_for(context, crop.side, 32, [&, length](int64_t y) {
    const Window window = crop.down(y);
    std::vector<float> total(length);
    for (int row = window.first; row < window.end; ++row) {
      const float weight = window.weight(row);
      const uint8_t* source = &narrowed[(clamp(row, top, bottom - 1) - top) * length];
      for (int i = 0; i < length; ++i) total[i] += weight * source[i];
    }
    std::transform(total.begin(), total.end(), crop.out + y * length,
                   [](float value) { return nearest_byte(value); });
  });
}

}  // namespace rise::cpu
