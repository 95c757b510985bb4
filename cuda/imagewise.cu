// A block takes an image (shared/split.h, shared/pick.h) or a band of one (shared/diffuse.h).
//
// In a split, each block iterates until its own image has converged, so the host is never asked.
// The time goes into streaming the affinity once per Lanczos step; a batch of a hundred images
// fills an H100.
#include "cuda/launch.cuh"
#include "cuda/team.cuh"

namespace rise::cuda {
namespace {

template <class Problem>
__global__ void __launch_bounds__(kMaxThreads) image_kernel(const Problem problem) {
  Team team;
  work_as(team, problem, blockIdx.x);
}

template <class Problem>
void for_each_image(const Context& context, const Problem& problem, int patches,
                    int teams_to_an_image = 1) {
  launch(context, image_kernel<Problem>, int64_t{problem.images} * teams_to_an_image,
         whole_warps(patches, kMaxThreads), problem);
}

}  // namespace

template <class Unit>
void run(const Context& context, const Split<Unit>& split) {
  for_each_image(context, split, split.rows * split.columns);
}

template <class Unit>
void run(const Context& context, const Pick<Unit>& pick) {
  for_each_image(context, pick, pick.patches);
}

template <class Unit>
void run(const Context& context, const Diffuse<Unit>& diffuse) {
  for_each_image(context, diffuse, diffuse.patches, diffuse.bands());
}

template void run(const Context&, const Diffuse<float>&);
template void run(const Context&, const Diffuse<Half>&);
template void run(const Context&, const Split<float>&);
template void run(const Context&, const Split<Half>&);
template void run(const Context&, const Pick<float>&);
template void run(const Context&, const Pick<Half>&);

}  // namespace rise::cuda
