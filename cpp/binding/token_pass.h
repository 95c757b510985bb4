// Binds the token pass, whose formats differ from device to device.
#pragma once

#include <pybind11/stl.h>

#include <optional>

#include "binding/array.h"
#include "shared/token_pass.h"

namespace rise::binding {

template <class Context, Memory kMemory, class... Raws>
struct TokenPasses {
  using Optional = const std::optional<pybind11::capsule>&;

  static float* floats(Optional capsule, int64_t count) {
    return capsule ? Array(*capsule, kMemory).data<float>(count) : nullptr;
  }

  // A `stream` asks for the residual step.
  template <class... Outs>
  static void into(const Context& context, Capsule raw, Optional token_scales,
                   Capsule column_scales, Capsule bias, Optional stream, Capsule result,
                   Optional out_scales, bool with_gelu, float norm_eps) {
    const Array in(raw, kMemory), out(result, kMemory);
    const int64_t tokens = in.size(0);
    const int width = in.size(1);
    const Step step = stream ? Step::kResidualNorm : (with_gelu ? Step::kGelu : Step::kNone);
    in.dispatch<Raws...>([&](auto from) {
      out.dispatch<Outs...>([&](auto to) {
        using Raw = decltype(from);
        using Out = decltype(to);
        submit(context,
               TokenPass<Raw, Out>{in.data<Raw>(tokens * width), floats(token_scales, tokens),
                                   floats(column_scales, width), floats(bias, width),
                                   floats(stream, tokens * width), out.data<Out>(tokens * width),
                                   floats(out_scales, tokens), tokens, width, step, norm_eps});
      });
    });
  }
};

}  // namespace rise::binding
