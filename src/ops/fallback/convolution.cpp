#include "ops/fallback/convolution.h"

#include <array>
#include <cmath>

#include "base/parallel.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

/// Missing spatial axes are leading ones of size 1.
using Axes = std::array<WindowAxis, 3>;

Axes forward_axes(const Window& window, Shape image) {
  image.erase(image.begin() + 1);
  image.push_back(1);
  const WindowGeometry geometry = resolve_window(window, image);
  return {geometry.depth, geometry.height, geometry.width};
}

// The windows of a transposed convolution are its input cells, and lie over its output.
Axes backward_axes(const TransposedWindow& transposed, const Shape& image) {
  const Window& window = transposed.window;
  Axes axes;
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    const auto [first, size] = crop_axis(transposed, i, image[2 + i]);
    axes[3 - window.kernel.size() + i] = {
        .input = size,
        .output = image[2 + i],
        .kernel = window.kernel[i],
        .stride = window.strides.empty() ? 1 : window.strides[i],
        .dilation = window.dilations.empty() ? 1 : window.dilations[i],
        .pad_begin = first};
  }
  return axes;
}

struct Convolution {
  Axes axes;
  bool is_transposed;
  int64_t groups;
  int64_t inputs;   // The channels of a group.
  int64_t outputs;  // Likewise.
  int64_t planes;   // Of the whole output.

  int64_t cells(int64_t WindowAxis::*size) const {
    return axes[0].*size * axes[1].*size * axes[2].*size;
  }

  // Adds the products of one plane of the image with one filter.
  void accumulate(const double* image, const double* filter, double* sums) const {
    const auto& [depth, height, width] = axes;
    for (int64_t window = 0; window < cells(&WindowAxis::output); ++window) {
      const int64_t row = window / width.output;
      const double* weight = filter;
      for (int64_t tap_row = 0; tap_row < depth.kernel * height.kernel; ++tap_row) {
        const int64_t z = depth.cell(row / height.output, tap_row / height.kernel);
        const int64_t y = height.cell(row % height.output, tap_row % height.kernel);
        for (int64_t tap = 0; tap < width.kernel; ++tap, ++weight) {
          const int64_t x = width.cell(window % width.output, tap);
          const bool is_inside = depth.holds(z) && height.holds(y) && width.holds(x);
          const int64_t cell = is_inside ? (z * height.input + y) * width.input + x : 0;
          if (!is_transposed) {
            sums[window] = std::fma(is_inside ? image[cell] : 0.0, *weight, sums[window]);
          } else if (is_inside) {
            sums[cell] = std::fma(image[window], *weight, sums[cell]);
          }
        }
      }
    }
  }

  void operator()(const Buffers& buffers, Executor& executor) const {
    const auto operand = [&](size_t i) { return static_cast<const double*>(buffers.inputs[i]); };
    const int64_t read = cells(is_transposed ? &WindowAxis::output : &WindowAxis::input);
    const int64_t written = cells(is_transposed ? &WindowAxis::input : &WindowAxis::output);
    parallel_for(executor, static_cast<size_t>(planes), [&](size_t index, int) {
      const auto plane = static_cast<int64_t>(index);
      const int64_t channel = plane % (groups * outputs);
      double* sums = static_cast<double*>(buffers.outputs[0]) + plane * written;
      std::fill_n(sums, written, 0.0);
      for (int64_t i = 0; i < inputs; ++i) {
        const int64_t filter = is_transposed
                                   ? (channel / outputs * inputs + i) * outputs + channel % outputs
                                   : channel * inputs + i;
        accumulate(operand(0) + (plane / outputs * inputs + i) * read,
                   operand(1) + filter * cells(&WindowAxis::kernel), sums);
      }
      for (int64_t i = 0; i < written && buffers.inputs.size() > 2; ++i) {
        sums[i] += operand(2)[channel];
      }
    });
  }
};

}  // namespace

Step fallback_convolution_step(const TransposedWindow& window, bool is_transposed, int64_t groups,
                               std::span<const Shape> inputs) {
  const Shape& image = inputs[0];
  const Shape& weights = inputs[1];
  require(groups >= 1 && weights[0] % groups == 0 && image.size() == weights.size() &&
              image[1] == (is_transposed ? weights[0] : checked_mul(weights[1], groups)),
          "weights of shape ", weights, " in ", groups, " groups do not fit an input of shape ",
          image);
  const int64_t channels = is_transposed ? checked_mul(weights[1], groups) : weights[0];
  require(inputs.size() == 2 || inputs[2] == Shape{channels}, "the bias has shape ", inputs.back(),
          ", but there are ", channels, " output channels");
  check_window(window);
  const Axes axes =
      is_transposed ? backward_axes(window, image) : forward_axes(window.window, image);
  Shape output = {image[0], channels};
  for (const WindowAxis& axis : std::span(axes).last(image.size() - 2)) {
    output.push_back(is_transposed ? axis.input : axis.output);
  }
  const int64_t planes = element_count(output) == 0 ? 0 : image[0] * channels;
  const auto windows = static_cast<double>(element_count(is_transposed ? image : output));
  return {
      .output_shape = output,
      .kernel = "convolution/loop",
      .operations = 2 * windows * static_cast<double>(element_count(std::span(weights).subspan(1))),
      .run =
          Convolution{axes, is_transposed, groups, image[1] / groups, channels / groups, planes}};
}

}  // namespace lowbit::ops
