// One image to a thread: its affinity then stays in that core's share of the cache.
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/team.h"

namespace rise::cpu {
namespace {

template <class Problem>
void for_each_image(const Context& context, const Problem& problem) {
  parallel_for(context, problem.images, 1, [&](int64_t image) {
    Team team;
    work_on_image(team, problem, image);
  });
}

}  // namespace

void run(const Context& context, const Split<float>& split) { for_each_image(context, split); }
void run(const Context& context, const Pick<float>& pick) { for_each_image(context, pick); }
void run(const Context& context, const Diffuse<float>& step) { for_each_image(context, step); }

}  // namespace rise::cpu
