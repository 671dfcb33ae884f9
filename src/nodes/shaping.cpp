#include "nodes/shaping.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/float_mode.h"
#include "graph/shape_limits.h"
#include "ops/copy/copying.h"
#include "tensor/strided.h"

namespace lowbit::nodes {

std::optional<AxisOrder> KeepsModelAxes::adopt_layout(const Node& /*node*/,
                                                      const AxisOrder& order) {
  if (layout_) return {};
  return layout_ = order;
}

size_t KeepsModelAxes::stored_axis(int64_t axis, size_t rank) const {
  return normalize_axis(layout_ ? moved_axis(axis, *layout_) : axis, rank);
}

Ints KeepsModelAxes::in_model_order(const Ints& stored) const {
  return layout_ ? permuted(stored, *layout_) : stored;
}

Ints KeepsModelAxes::in_stored_order(const Ints& model) const {
  return layout_ ? permuted(model, inverse_order(*layout_)) : model;
}

Binder ComputedOp::prepare(const Node& /*node*/, const Values& values) const {
  const DefaultFloatMode mode;
  return [result = compute(values)](std::span<const Shape> /*shapes*/) {
    const auto run = [result](const ops::Buffers& buffers, Executor& executor) {
      ops::copy_bytes(ops::output_bytes(buffers), static_cast<std::byte*>(result.raw_data()),
                      result.byte_size(), executor);
    };
    return Binding{{.output_shape = result.shape(), .kernel = "copy", .run = run}};
  };
}

Shape sizes_of(const Tensor* list) {
  Shape sizes = integers_of(list);
  check_rank(sizes.size());
  for (const int64_t size : sizes) require(size >= 0, "the sizes ", sizes, " must not be negative");
  return sizes;
}

std::optional<Shape> unknown_sizes(int64_t rank) {
  if (rank < 0) return {};
  check_rank(static_cast<size_t>(rank));
  return Shape(static_cast<size_t>(rank), kUnknown);
}

Ints listed_axes(const Tensor* axes, size_t rank) {
  Ints list = axes ? integers_of(axes) : Ints(rank);
  if (!axes) std::iota(list.begin(), list.end(), 0);
  axis_mask(list, rank);
  for (int64_t& axis : list) axis = static_cast<int64_t>(normalize_axis(axis, rank));
  return list;
}

Tensor stored_element(const Tensor& element, const std::optional<Encoding>& encoding) {
  require(element.size() == 1, "the constant has shape ", element.shape(),
          ", but must be one value");
  if (!encoding) return element.clone();
  const DefaultFloatMode mode;
  const float steps = std::nearbyint(static_cast<float>(element.item()) / encoding->scale);
  const IntegerRange range = range_of(encoding->type);
  const double level = encoding->zero_point + (std::isnan(steps) ? 0.0 : double{steps});
  return ops::filled(
      encoding->type, {},
      std::clamp(level, static_cast<double>(range.min), static_cast<double>(range.max)));
}

int64_t integer_of(const Tensor& scalar, std::string_view role) {
  require(scalar.size() == 1, role, " has shape ", scalar.shape(), ", but must be one value");
  return ops::elements_as<int64_t>(scalar)[0];
}

}  // namespace lowbit::nodes
