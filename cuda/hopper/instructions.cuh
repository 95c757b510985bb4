// Hopper's barriers, copy engine and warpgroup products. The tests' emulator has this file's twin.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include "cuda/hopper/tile.cuh"
#include "cuda/launch.cuh"

namespace rise::cuda {

// Says where the copy engine finds the tiles of [images, rows, row_bytes] in global memory.
using TileMap = CUtensorMap;

inline TileMap map_tiles(const void* first, uint64_t images, uint64_t rows, uint64_t row_bytes) {
  // Looked up, because linking the driver would need one on every machine.
  static const auto encode = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(
      dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuTensorMapEncodeTiled"));
  const cuuint64_t sizes[] = {row_bytes, rows, images}, strides[] = {row_bytes, rows * row_bytes};
  const cuuint32_t box[] = {Tile::kRowBytes, Tile::kRows, 1}, steps[] = {1, 1, 1};
  TileMap map;
  if (encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 3, const_cast<void*>(first), sizes, strides, box,
             steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)) {
    throw std::invalid_argument("the copy engine needs rows that are aligned to 16 bytes");
  }
  return map;
}

template <class Layout>
__device__ __forceinline__ Layout& shared_memory() {
  extern __shared__ __align__(alignof(Tile)) uint8_t bytes[];
  return *reinterpret_cast<Layout*>(bytes);
}

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

// A warpgroup's threads go down, or up, to this many registers each.
template <int kCount>
__device__ __forceinline__ void yield_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
__device__ __forceinline__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// Barriers alone do not keep the copy engine behind a thread's plain accesses to shared memory.
__device__ __forceinline__ void finish_plain_accesses() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A phase ends with its last arrival. Phases count from 0, and only their parity is kept.
class Barrier {
 public:
  __device__ void expect(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  // Arrives once the tile is there. What lies beyond the array reads as zero.
  __device__ void fetch(Tile& tile, const TileMap& map, int image, int row, int byte) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%2], [%3, {%4, %5, %6}], [%0];" ::"r"(address()),
        "n"(sizeof(Tile)), "r"(shared_address(&tile)), "l"(&map), "r"(byte), "r"(row), "r"(image)
        : "memory");
  }

  __device__ void wait_for_end(unsigned phase) {
    asm volatile(
        "{ .reg .pred ended;"
        "again: mbarrier.try_wait.parity.shared.b64 ended, [%0], %1;"
        "@!ended bra again; }" ::"r"(address()),
        "r"(phase % 2)
        : "memory");
  }

 private:
  __device__ uint32_t address() const { return shared_address(&state_); }

  uint64_t state_;
};

// How a product is told of a tile. Addresses count in chunks of 16 bytes.
constexpr uint64_t kEightRows = 8 * Tile::kRowBytes / 16;

__device__ __forceinline__ uint64_t descriptor_of(const Tile& tile) {
  constexpr uint64_t kSwizzled = 1;
  return kSwizzled << 62 | kEightRows << 32 | shared_address(&tile) % 0x40000 / 16;
}

#define RISE_EIGHT(values, first)                                                                 \
  "+f"(values[first]), "+f"(values[first + 1]), "+f"(values[first + 2]), "+f"(values[first + 3]), \
      "+f"(values[first + 4]), "+f"(values[first + 5]), "+f"(values[first + 6]),                  \
      "+f"(values[first + 7])
#define RISE_32(values) \
  RISE_EIGHT(values, 0), RISE_EIGHT(values, 8), RISE_EIGHT(values, 16), RISE_EIGHT(values, 24)

// A warpgroup computes `left` times the fp16 tile, or times its transpose, and stores or adds that.
template <bool kTransposed, bool kAdd>
__device__ __forceinline__ void multiply(const Factor& left, Tile& right, Sums& sums) {
  asm volatile("wgmma.fence.sync.aligned;" : RISE_32(sums)::"memory");
#pragma unroll
  for (int step = 0; step < 4; ++step) {  // of 16 columns of `left`
    const uint32_t* pairs = left + 4 * step;
    asm volatile(
        "{ .reg .pred adds; setp.ne.b32 adds, %37, 0;"
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19,"
        "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
        "}, {%32, %33, %34, %35}, %36, adds, 1, 1, %38; }"
        : RISE_32(sums)
        : "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]),
          "l"(descriptor_of(right) + step * (kTransposed ? 2 : 2 * kEightRows)),
          "r"(int(kAdd || step)), "n"(int(!kTransposed)));
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : RISE_32(sums)::"memory");
}

#undef RISE_32
#undef RISE_EIGHT

}  // namespace rise::cuda
