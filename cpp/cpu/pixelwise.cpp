#include "cpu/kernels.h"
#include "cpu/parallel.h"

namespace rise::cpu {
namespace {

template <class Problem>
void for_each_pixel(const Context& context, const Problem& problem) {
  const Extent extent = problem.extent();
  parallel_for(context, int64_t{extent.images} * extent.rows, 16, [&](int64_t line) {
    const Problem local = problem;  // a local copy cannot alias what is written
    const int image = line / extent.rows, y = line % extent.rows, columns = extent.columns;
#pragma GCC ivdep
    for (int x = 0; x < columns; ++x) local(image, y, x);
  });
}

}  // namespace

void run(const Context& context, const Paste& paste) { for_each_pixel(context, paste); }
void run(const Context& context, const SmoothStart& start) { for_each_pixel(context, start); }
void run(const Context& context, const SmoothWeights& step) { for_each_pixel(context, step); }
void run(const Context& context, const SmoothRound& round) { for_each_pixel(context, round); }

}  // namespace rise::cpu
