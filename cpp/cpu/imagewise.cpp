// A thread is a team. It takes an image or a band of one, which then stays in that core's cache.
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/team.h"

namespace rise::cpu {
namespace {

template <class Problem>
void for_each_image(const Context& context, const Problem& problem, int teams_to_an_image = 1) {
  parallel_for(context, int64_t{problem.images} * teams_to_an_image, 1, [&](int64_t index) {
    Team team;
    work_as(team, problem, index);
  });
}

}  // namespace

void run(const Context& context, const Split<float>& split) { for_each_image(context, split); }
void run(const Context& context, const Pick<float>& pick) { for_each_image(context, pick); }
void run(const Context& context, const Diffuse<float>& step) {
  for_each_image(context, step, step.bands());
}

}  // namespace rise::cpu
