// The Python class of the CUDA kernels. The tests' emulator binds it too, on host memory.
#pragma once

#include <pybind11/stl.h>

#include <optional>

#include "binding/kernels.h"
#include "cuda/kernels.h"

namespace rise::binding {

template <Memory kMemory>
void to_fp8(const cuda::Context& context, Capsule rows, Capsule out, float factor,
            std::optional<float> norm_eps) {
  const Array in(rows, kMemory);
  const int64_t tokens = in.size(0);
  const int width = in.size(1);
  submit(context, cuda::ToFp8{in.data<Half>(tokens * width),
                              Array(out, kMemory).data<Float8>(tokens * width), tokens, width,
                              factor, norm_eps.has_value(), norm_eps.value_or(0)});
}

template <Memory kMemory>
void attention_to_fp8(const cuda::Context& context, Capsule qkv, Capsule out, float factor) {
  const Array in(qkv, kMemory);
  const int images = in.size(0), tokens = in.size(1), heads = in.size(3);
  const int64_t count = int64_t{images} * tokens * heads * cuda::Attention::kHeadWidth;
  submit(context, cuda::Attention{in.data<Half>(3 * count), Array(out, kMemory).data<Float8>(count),
                                  images, tokens, heads, factor});
}

template <Memory kMemory>
void bind_cuda(pybind11::module_& module) {
  pybind11::class_<cuda::Context> context(module, "Cuda", pybind11::module_local());
  context.def(pybind11::init<uintptr_t>())
      .def("to_fp8", to_fp8<kMemory>)
      .def("attention_to_fp8", attention_to_fp8<kMemory>);
  Kernels<cuda::Context, kMemory, float, Half>::bind(context);
}

}  // namespace rise::binding
