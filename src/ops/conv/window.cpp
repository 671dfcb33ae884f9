#include "ops/conv/window.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

void check_list(const char* name, const std::vector<int64_t>& values, size_t count, int64_t least) {
  require(values.empty() || values.size() == count, "the ", name, " ", values, " should have ",
          count, " values");
  for (const int64_t value : values) {
    require(value >= least, "the ", name, " ", values, " must not be below ", least);
  }
}

WindowAxis resolve_axis(const Window& window, size_t index, int64_t input) {
  WindowAxis axis{.input = input, .kernel = window.kernel[index]};
  if (!window.strides.empty()) axis.stride = window.strides[index];
  if (!window.dilations.empty()) axis.dilation = window.dilations[index];
  const int64_t extent = checked_add(checked_mul(axis.kernel - 1, axis.dilation), 1);
  if (window.auto_pad != AutoPad::none) {
    const int64_t last_start = (ceil_div(input, axis.stride) - 1) * axis.stride;
    const int64_t padding = std::max<int64_t>(checked_add(last_start, extent) - input, 0);
    axis.pad_begin = window.auto_pad == AutoPad::same_upper ? padding / 2 : padding - padding / 2;
    axis.pad_end = padding - axis.pad_begin;
  } else if (!window.padding.empty()) {
    axis.pad_begin = window.padding[index];
    axis.pad_end = window.padding[index + window.kernel.size()];
  }

  const int64_t padded = checked_add(checked_add(input, axis.pad_begin), axis.pad_end);
  const int64_t slack = checked_add(padded - extent, window.ceil_mode ? axis.stride - 1 : 0);
  require(slack >= 0, "the window spans ", extent, " cells on spatial axis ", index,
          ", but the padded input has only ", padded);
  axis.output = slack / axis.stride + 1;
  if (window.ceil_mode && axis.cell(axis.output - 1) >= input) --axis.output;
  // A lone window never moves, and a huge unused stride or dilation must not overflow offsets.
  if (axis.output == 1) axis.stride = std::min(axis.stride, std::max(padded, extent));
  if (axis.kernel == 1) axis.dilation = 1;
  return axis;
}

}  // namespace

void check_window(const Window& window) {
  const size_t rank = window.kernel.size();
  if (rank < 1 || rank > 3) {
    fail(ErrorCode::unsupported, "the window has ", rank, " spatial axes; 1 to 3 are supported");
  }
  check_list("kernel sizes", window.kernel, rank, 1);
  check_list("strides", window.strides, rank, 1);
  check_list("dilations", window.dilations, rank, 1);
  check_list("padding", window.padding, 2 * rank, 0);
}

CellRun WindowAxis::split(int64_t start, int64_t count) const {
  const int64_t before = std::clamp<int64_t>(-start, 0, count);
  const int64_t inside = std::clamp<int64_t>(input - (start + before), 0, count - before);
  return {static_cast<size_t>(before), static_cast<size_t>(inside),
          static_cast<size_t>(count - before - inside), start + before};
}

Shape WindowGeometry::output_shape(int64_t output_channels) const {
  const std::array sizes = {depth.output, height.output, width.output};
  Shape shape = {batch};
  for (size_t axis = 3 - spatial_rank; axis < 3; ++axis) shape.push_back(sizes[axis]);
  shape.push_back(output_channels);
  element_count(shape);
  return shape;
}

WindowGeometry resolve_window(const Window& window, const Shape& input) {
  const size_t rank = window.kernel.size();
  require(input.size() == rank + 2, "the input has rank ", input.size(), ", but a window over ",
          rank, " spatial axes needs rank ", rank + 2);
  element_count(input);
  std::array<WindowAxis, 3> axes;
  for (size_t index = 0; index < rank; ++index) {
    axes[3 - rank + index] = resolve_axis(window, index, input[index + 1]);
  }
  return {input.front(), axes[0], axes[1], axes[2], input.back(), rank};
}

}  // namespace lowbit::ops
