// Gives a device's context one Python method for each kernel. `rise_fast.ops` is their only
// caller: it checks what users pass, and allocates every output and workspace.
#pragma once

#include <pybind11/stl.h>

#include <vector>

#include "binding/array.h"
#include "shared/problems.h"

namespace rise::binding {

// `Units` are the formats in which the device takes unit rows and their products.
template <class Context, Memory kMemory, class... Units>
class Kernels {
 public:
  static void bind(pybind11::class_<Context> context) {
    context.def("unit_rows", unit_rows)
        .def("split", split)
        .def("pick", pick)
        .def("vote", vote)
        .def("upsample", upsample)
        .def("diffuse", diffuse)
        .def("crop", crop)
        .def("paste", paste)
        .def("smooth", smooth);
  }

 private:
  static Array array(Capsule capsule) { return {capsule, kMemory}; }

  template <class T>
  static T* data(Capsule capsule, int64_t count) {
    return array(capsule).template data<T>(count);
  }

  static void unit_rows(const Context& context, Capsule features, Capsule unit, Capsule lengths,
                        int slots, int64_t first) {
    const Array in = array(features), out = array(unit);
    const int64_t images = in.size(0), count = out.size(0);
    const int views = in.size(1), rows = in.size(2), columns = in.size(3), width = in.size(4);
    if (views > kMaxViews || first < 0 || first + count > images * slots * views) {
      throw std::invalid_argument("rows were asked for that the features do not have");
    }
    in.dispatch<float, Half, BFloat>([&](auto feature) {
      out.dispatch<Units...>([&](auto format) {
        using Feature = decltype(feature);
        using Unit = decltype(format);
        submit(context, UnitRows<Feature, Unit>{
                            in.data<Feature>(images * views * rows * columns * width),
                            out.data<Unit>(count * padded(width)), data<float>(lengths, count),
                            views, rows, columns, width, slots, first, count});
      });
    });
  }

  static void split(const Context& context, Capsule cosines, Capsule lengths, Capsule workspace,
                    Capsule masks, Capsule embeddings, Capsule eigenpairs, float tolerance) {
    const Array grid = array(masks), square = array(cosines);
    const int images = grid.size(0), rows = grid.size(1), columns = grid.size(2);
    const int64_t patches = int64_t{rows} * columns, stride = padded(patches);
    square.dispatch<Units...>([&](auto format) {
      using Unit = decltype(format);
      submit(context,
             Split<Unit>{
                 square.data<Unit>(images * stride * stride), data<float>(lengths, images * stride),
                 data<float>(workspace, images * split_workspace(patches)),
                 data<uint8_t>(masks, images * patches), data<float>(embeddings, images * patches),
                 data<float>(eigenpairs, images * 2), images, rows, columns, tolerance});
    });
  }

  static void pick(const Context& context, Capsule unit, Capsule lengths, Capsule masks,
                   Capsule workspace, Capsule similarities, Capsule crossings, Capsule prototypes,
                   Capsule places) {
    const Array grid = array(masks), rows = array(unit);
    const int images = grid.size(0), patches = grid.size(1) * grid.size(2);
    const int width = array(prototypes).size(3);
    const int64_t slots = images * padded(patches), cells = int64_t{images} * patches;
    rows.dispatch<Units...>([&](auto format) {
      using Unit = decltype(format);
      submit(context, Pick<Unit>{rows.data<Unit>(slots * padded(width)),
                                 data<float>(lengths, slots), data<uint8_t>(masks, cells),
                                 data<float>(workspace, images * pick_workspace(patches, width)),
                                 data<float>(similarities, images), data<float>(crossings, cells),
                                 data<float>(prototypes, int64_t{images} * 6 * width),
                                 data<int32_t>(places, images * 6), images, patches, width});
    });
  }

  static void vote(const Context& context, Capsule similarities, Capsule shares, int foreground,
                   int k) {
    const Array rows = array(similarities);
    const int64_t patches = rows.size(0);
    const int views = rows.size(1), columns = rows.size(2);
    if (columns % kRowAlignment || foreground % kRowAlignment || foreground > columns) {
      throw std::invalid_argument("both sides of the library must be padded");
    }
    rows.dispatch<Units...>([&](auto format) {
      using Unit = decltype(format);
      submit(context,
             Vote<Unit>{rows.data<Unit>(patches * views * columns), data<float>(shares, patches),
                        patches, views, columns, foreground, k});
    });
  }

  static void upsample(const Context& context, Capsule map, Capsule result, bool align_corners,
                       float threshold) {
    const Array in = array(map), out = array(result);
    const int rows = out.size(0), columns = out.size(1);
    out.dispatch<float, uint8_t>([&](auto format) {
      using Out = decltype(format);
      submit(context, Upsample<Out>{in.data<float>(int64_t{in.size(0)} * in.size(1)),
                                    out.data<Out>(int64_t{rows} * columns),
                                    stretched_axis(in.size(0), rows, align_corners),
                                    stretched_axis(in.size(1), columns, align_corners), rows,
                                    columns, threshold});
    });
  }

  static void diffuse(const Context& context, Capsule cosines, Capsule maps, Capsule workspace,
                      Capsule out, float temperature) {
    const Array grid = array(maps), square = array(cosines);
    const int images = grid.size(0), patches = grid.size(1) * grid.size(2);
    const int64_t stride = padded(patches), cells = int64_t{images} * patches;
    square.dispatch<Units...>([&](auto format) {
      using Unit = decltype(format);
      submit(context,
             Diffuse<Unit>{square.data<Unit>(images * stride * stride), grid.data<float>(cells),
                           data<float>(workspace, images * diffuse_workspace(patches)),
                           data<float>(out, cells), images, patches, temperature});
    });
  }

  static void crop(const Context& context, const std::vector<pybind11::capsule>& pictures,
                   Capsule boxes, Capsule crops) {
    const int64_t images = pictures.size();
    const int side = array(crops).size(1);
    const int64_t bytes = int64_t{side} * side * 3;
    const float* corners = data<float>(boxes, images * 4);
    uint8_t* out = data<uint8_t>(crops, images * bytes);
    for (int64_t image = 0; image < images; ++image) {
      const Array in = array(pictures[image]);
      const int height = in.size(0), width = in.size(1);
      submit(context, Crop{in.data<uint8_t>(int64_t{height} * width * 3), corners + image * 4,
                           out + image * bytes, height, width, side});
    }
  }

  static void paste(const Context& context, Capsule wholes, Capsule crops, Capsule boxes,
                    Capsule out, float crop_weight) {
    const int images = array(out).size(0), side = array(out).size(1);
    const int map_side = array(wholes).size(1);
    const int64_t cells = int64_t{images} * map_side * map_side;
    submit(context,
           Paste{data<float>(wholes, cells), data<float>(crops, cells),
                 data<float>(boxes, images * 4), data<float>(out, int64_t{images} * side * side),
                 images, map_side, side, crop_weight});
  }

  // Returns the plane of the workspace that holds the result.
  static int smooth(const Context& context, Capsule pictures, Capsule maps, Capsule workspace,
                    int rounds) {
    const Array in = array(pictures);
    const int map_side = array(maps).size(1);
    Planes planes{nullptr, in.size(0), in.size(1) / 2};
    const int64_t images = planes.images;
    planes.values = data<float>(workspace, images * Planes::kCount * planes.area());
    submit(context, SmoothStart{in.data<uint8_t>(images * planes.side * planes.side * 12),
                                data<float>(maps, images * map_side * map_side), planes, map_side});
    submit(context, SmoothWeights{planes});
    for (int round = 0; round < rounds; ++round) submit(context, SmoothRound{planes, round});
    return Planes::kRounds + (rounds + 1) % 2;
  }
};

}  // namespace rise::binding
