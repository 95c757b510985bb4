// A warp to a row: one pass for its length, and one, from the cache, to scale and store it.
#include "cuda/collective.cuh"
#include "cuda/launch.cuh"

namespace rise::cuda {
namespace {

constexpr int kRowsPerBlock = 4;

template <int Step, class Feature, class Unit>
__global__ void unit_rows_kernel(const UnitRows<Feature, Unit> rows) {
  const int64_t row = int64_t{blockIdx.x} * kRowsPerBlock + threadIdx.x / kWarp;
  if (row >= rows.count) return;
  const int start = threadIdx.x % kWarp * Step, stride = padded(rows.width);
  const Feature* source = rows.source(row);

  float squares = source ? 0 : NAN;
  for (int c = start; source && c < rows.width; c += kWarp * Step) {
    const auto packet = load_packet<Step>(source + c);
    for (const Feature value : packet.values) squares += to_float(value) * to_float(value);
  }
  const float length = sqrtf(warp_sum(squares)), scale = unit_scale(length);
  if (start == 0) rows.lengths[row] = length;

  for (int c = start; c < stride; c += kWarp * Step) {
    Packet<Feature, Step> packet{};
    if (source && c < rows.width) packet = load_packet<Step>(source + c);
    Packet<Unit, Step> scaled;
#pragma unroll
    for (int i = 0; i < Step; ++i) store(scaled.values[i], to_float(packet.values[i]) * scale);
    *reinterpret_cast<Packet<Unit, Step>*>(rows.unit + row * stride + c) = scaled;
  }
}

}  // namespace

template <class Feature, class Unit>
void run(const Context& context, const UnitRows<Feature, Unit>& rows) {
  const bool aligned =
      rows.width % kRowAlignment == 0 && reinterpret_cast<uintptr_t>(rows.features) % 16 == 0;
  const auto kernel =
      aligned ? unit_rows_kernel<kRowAlignment, Feature, Unit> : unit_rows_kernel<1, Feature, Unit>;
  launch(context, kernel, ceil_div(rows.count, kRowsPerBlock), kRowsPerBlock * kWarp, rows);
}

template void run(const Context&, const UnitRows<float, float>&);
template void run(const Context&, const UnitRows<Half, float>&);
template void run(const Context&, const UnitRows<BFloat, float>&);
template void run(const Context&, const UnitRows<float, Half>&);
template void run(const Context&, const UnitRows<Half, Half>&);
template void run(const Context&, const UnitRows<BFloat, Half>&);

}  // namespace rise::cuda
