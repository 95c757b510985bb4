// Runs tasks on threads, compiled once for each vector level.
//
// Kernels are plain loops. `flatten` inlines a task whole into a function built for the level, and
// the compiler vectorises it there, so no instruction can leak into code that other levels share.
//
// With GCC on Linux the threads are OpenMP's, which torch has loaded already: its workers spin
// after each product, and would take cores from any others. Elsewhere they are our own, because a
// second OpenMP runtime beside torch's can crash.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

#include "cpu/context.h"

namespace rise::cpu {

template <class Task>
[[gnu::flatten]] void run_portable(const Task& task, int64_t first, int64_t end) {
  task(first, end);
}

#ifdef __x86_64__
template <class Task>
[[gnu::flatten, gnu::target("avx2,fma")]] void run_avx2(const Task& task, int64_t first,
                                                        int64_t end) {
  task(first, end);
}

template <class Task>
[[gnu::flatten, gnu::target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")]] void run_avx512(
    const Task& task, int64_t first, int64_t end) {
  task(first, end);
}
#endif

// Calls task(first, end) for ranges of `grain` items that together cover [0, count).
template <class Task>
void parallel_ranges(const Context& context, int64_t count, int64_t grain, const Task& task) {
  auto run = run_portable<Task>;
#ifdef __x86_64__
  if (context.level == Level::kAvx2) run = run_avx2<Task>;
  if (context.level == Level::kAvx512) run = run_avx512<Task>;
#endif
  std::atomic<int64_t> next{0};
  const auto work = [&] {
    for (int64_t first; (first = next.fetch_add(grain)) < count;) {
      run(task, first, std::min(first + grain, count));
    }
  };
  if (count <= grain || context.threads == 1) return work();
#ifdef _OPENMP
#pragma omp parallel num_threads(context.threads)
  work();
#else
  std::vector<std::future<void> > helpers;
  for (int64_t i = 1; i < context.threads && i * grain < count; ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (auto& helper : helpers) helper.get();
#endif
}

// Calls body(i) for every i < count.
template <class Body>
void parallel_for(const Context& context, int64_t count, int64_t grain, const Body& body) {
  parallel_ranges(context, count, grain, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) body(i);
  });
}

}  // namespace rise::cpu
