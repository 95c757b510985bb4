#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/team.h"

namespace rise::cpu {

template <class Feature>
void run(const Context& context, const UnitRows<Feature, float>& rows) {
  const int width = rows.width, stride = padded(width);
  parallel_for(context, rows.count, 512, [&](int64_t row) {
    const Feature* source = rows.source(row);
    float* unit = rows.unit + row * stride;
    if (!source) {
      std::fill_n(unit, stride, NAN);
      rows.lengths[row] = NAN;
      return;
    }
    const float length =
        sqrtf(Team{}.sum(width, [&](int c) { return to_float(source[c]) * to_float(source[c]); }));
    const float scale = unit_scale(length);
    for (int c = 0; c < width; ++c) unit[c] = to_float(source[c]) * scale;
    std::fill(unit + width, unit + stride, 0.f);
    rows.lengths[row] = length;
  });
}

template void run(const Context&, const UnitRows<float, float>&);
template void run(const Context&, const UnitRows<Half, float>&);
template void run(const Context&, const UnitRows<BFloat, float>&);

}  // namespace rise::cpu
