#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "binding/kernels.h"
#include "binding/token_pass.h"
#include "cpu/kernels.h"
#ifdef RISE_CUDA_ARCHITECTURES
#include "binding/cuda.h"
#endif

namespace py = pybind11;
using namespace rise;
using namespace rise::binding;

static void attention(const cpu::Context& context, Capsule qkv, Capsule out) {
  const Array in(qkv, Memory::kHost);
  const int images = in.size(0), tokens = in.size(1), heads = in.size(3);
  const int64_t count = int64_t{images} * tokens * heads * cpu::Attention::kHeadWidth;
  submit(context,
         cpu::Attention{in.data<BFloat>(3 * count), Array(out, Memory::kHost).data<BFloat>(count),
                        images, tokens, heads});
}

PYBIND11_MODULE(_native, module) {
  module.attr("MAX_VIEWS") = kMaxViews;
  module.attr("SMOOTH_PLANES") = Planes::kCount;
  module.attr("SMOOTH_MARGIN") = kMargin;
  module.def("padded", padded);
  module.def("split_workspace", split_workspace);
  module.def("pick_workspace", pick_workspace);

  module.def("cpu_levels", cpu::supported_levels);
  module.def("cpu_features", cpu::matrix_features);
  py::class_<cpu::Context> on_cpu(module, "Cpu");
  on_cpu.def(py::init<const std::string&, int>())
      .def("token_pass", TokenPasses<cpu::Context, Memory::kHost, int32_t, BFloat,
                                     float>::into<int8_t, BFloat, float>)
      .def("attention", attention);
  Kernels<cpu::Context, Memory::kHost, float>::bind(on_cpu);

#ifdef RISE_CUDA_ARCHITECTURES
  module.attr("CUDA_ARCHITECTURES") = RISE_CUDA_ARCHITECTURES;
  module.def("cuda_device_count", cuda::device_count);
  bind_cuda<Memory::kCuda>(module);
#else
  module.attr("CUDA_ARCHITECTURES") = "";
#endif
}
