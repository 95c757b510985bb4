#include "cpu/kernels.h"
#include "cpu/parallel.h"

namespace rise::cpu {
namespace {

int count_reaching(const float* row, int columns, float pivot) {
  // Two halves make two independent chains of additions.
  const int half = columns / 2;
  int front = 0, back = 0;
  for (int c = 0; c < half; ++c) {
    front += row[c] >= pivot;
    back += row[half + c] >= pivot;
  }
  return front + back;
}

}  // namespace

void run(const Context& context, const Vote<float>& vote) {
  const int64_t grain = ceil_div(1 << 17, int64_t{vote.views} * vote.columns);
  parallel_for(context, vote.patches, grain, [&](int64_t patch) {
    float total = 0;
    for (int view = 0; view < vote.views; ++view) {
      const float* row = vote.similarities + (patch * vote.views + view) * vote.columns;
      total += foreground_share(
          vote, [&](float pivot, int columns) { return count_reaching(row, columns, pivot); });
    }
    vote.shares[patch] = total / vote.views;
  });
}

}  // namespace rise::cpu
