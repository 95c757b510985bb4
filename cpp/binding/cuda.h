// The Python class of the CUDA kernels. The tests' emulator binds it too, on host memory.
#pragma once

#include "binding/kernels.h"
#include "binding/token_pass.h"
#include "cuda/kernels.h"

namespace rise::binding {

template <Memory kMemory>
void bind_cuda(pybind11::module_& module) {
  pybind11::class_<cuda::Context> context(module, "Cuda", pybind11::module_local());
  context.def(pybind11::init<uintptr_t>())
      .def("token_pass", TokenPasses<cuda::Context, kMemory, BFloat>::template into<Float8>);
  Kernels<cuda::Context, kMemory, float, Half>::bind(context);
}

}  // namespace rise::binding
