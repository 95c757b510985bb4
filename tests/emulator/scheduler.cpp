// Runs a block's threads as fibres, in the order least kind to a kernel that lacks a barrier: each
// warp goes as far as it can before the next one starts, and the order turns round with each block.
#include <ucontext.h>

#include <memory>
#include <vector>

#include "cuda_runtime.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned kWarp = 32, kMaxThreads = 1024, kStackBytes = 64 << 10;

struct Barrier {
  unsigned arrived = 0, generation = 0;
};

struct Thread {
  ucontext_t context;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  const unsigned* watched;
  unsigned seen;
  bool finished;

  bool can_run() const { return !finished && (!watched || *watched != seen); }
};

struct Warp {
  Barrier barrier;
  uint32_t offered[2][kWarp];  // a fast lane may offer again before a slow one has read
};

ucontext_t scheduler;
std::vector<Thread> threads(kMaxThreads);
std::vector<Warp> warps;
Barrier block_barrier;
const std::function<void()>* current_kernel;

void sleep_while(const unsigned& counter, unsigned value) {
  Thread& thread = threads[threadIdx.x];
  thread.watched = &counter;
  thread.seen = value;
  swapcontext(&thread.context, &scheduler);
}

void wait_at(Barrier& barrier, unsigned expected) {
  const unsigned generation = barrier.generation;
  if (++barrier.arrived == expected) barrier = {0, generation + 1};
  sleep_while(barrier.generation, generation);
}

void thread_main() {
  (*current_kernel)();
  threads[threadIdx.x].finished = true;
}

bool run_warp(unsigned warp, bool backwards) {
  bool ran = false;
  for (unsigned i = 0; i < kWarp; ++i) {
    threadIdx = warp * kWarp + (backwards ? kWarp - 1 - i : i);
    if (!threads[threadIdx.x].can_run()) continue;
    swapcontext(&scheduler, &threads[threadIdx.x].context);
    ran = true;
  }
  return ran;
}

bool run_block(bool backwards) {
  warps.assign(blockDim.x / kWarp, {});
  block_barrier = {};
  for (unsigned i = 0; i < blockDim.x; ++i) {
    Thread& thread = threads[i];
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack.get(), 0, kStackBytes};
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, thread_main, 0);
    thread.context.uc_stack = {};  // or AddressSanitizer wipes the stack's guards at each switch
    thread.watched = nullptr;
    thread.finished = false;
  }
  for (bool progress = true; progress;) {
    progress = false;
    for (unsigned i = 0; i < warps.size(); ++i) {
      while (run_warp(backwards ? warps.size() - 1 - i : i, backwards)) progress = true;
    }
  }
  for (unsigned i = 0; i < blockDim.x; ++i) {
    if (!threads[i].finished) return false;
  }
  return true;
}

}  // namespace

void __syncthreads() { wait_at(block_barrier, blockDim.x); }

void emulator::wait_for_change(const unsigned& counter) { sleep_while(counter, counter); }

const uint32_t* emulator::gather_in_warp(uint32_t bits) {
  Warp& warp = warps[threadIdx.x / kWarp];
  uint32_t* offered = warp.offered[warp.barrier.generation % 2];
  offered[threadIdx.x % kWarp] = bits;
  wait_at(warp.barrier, kWarp);
  return offered;
}

cudaError_t emulator::run_grid(unsigned blocks, unsigned block_threads,
                               const std::function<void()>& kernel) {
  if (!blocks || !block_threads || block_threads > kMaxThreads || block_threads % kWarp) {
    return cudaErrorInvalidConfiguration;
  }
  current_kernel = &kernel;
  blockDim = block_threads;
  gridDim = blocks;
  for (unsigned block = 0; block < blocks; ++block) {
    blockIdx = block;
    if (!run_block(block % 2)) return cudaErrorDeadlock;
  }
  return cudaSuccess;
}
