#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "binding/kernels.h"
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
  const int64_t count = int64_t{images} * tokens * heads * cpu::kHeadWidth;
  in.dispatch<BFloat, float>([&](auto value) {
    using Value = decltype(value);
    Value* results = Array(out, Memory::kHost).data<Value>(count);
    submit(context,
           cpu::Attention<Value>{in.data<Value>(3 * count), results, images, tokens, heads});
  });
}

using Optional = const std::optional<py::capsule>&;

// A `stream` asks for the residual step.
static void token_pass(const cpu::Context& context, Capsule raw, Optional token_scales,
                       Capsule column_scales, Capsule bias, Optional stream, Capsule result,
                       Optional out_scales, bool with_gelu, float norm_eps) {
  using cpu::Step;
  const auto floats = [](Optional capsule, int64_t count) {
    return capsule ? Array(*capsule, Memory::kHost).data<float>(count) : nullptr;
  };
  const Array in(raw, Memory::kHost), out(result, Memory::kHost);
  const int64_t tokens = in.size(0);
  const int width = in.size(1);
  const Step step = stream ? Step::kResidualNorm : (with_gelu ? Step::kGelu : Step::kNone);
  in.dispatch<int32_t, BFloat, float>([&](auto from) {
    out.dispatch<int8_t, BFloat, float>([&](auto to) {
      using Raw = decltype(from);
      using Out = decltype(to);
      submit(context,
             cpu::TokenPass<Raw, Out>{in.data<Raw>(tokens * width), floats(token_scales, tokens),
                                      floats(column_scales, width), floats(bias, width),
                                      floats(stream, tokens * width), out.data<Out>(tokens * width),
                                      floats(out_scales, tokens), tokens, width, step, norm_eps});
    });
  });
}

PYBIND11_MODULE(_native, module, py::mod_gil_not_used()) {
  module.attr("MAX_VIEWS") = kMaxViews;
  module.attr("SMOOTH_PLANES") = Planes::kCount;
  module.attr("SMOOTH_MARGIN") = kMargin;
  module.def("padded", padded);
  module.def("split_workspace", split_workspace);
  module.def("pick_workspace", pick_workspace);
  module.def("diffuse_workspace", diffuse_workspace);

  module.def("cpu_levels", cpu::supported_levels);
  module.def("cpu_features", cpu::matrix_features);
  py::class_<cpu::Context> on_cpu(module, "Cpu");
  on_cpu.def(py::init<const std::string&, int>())
      .def("token_pass", token_pass)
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
