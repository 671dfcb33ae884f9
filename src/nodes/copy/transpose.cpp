// The Transpose node, and the conversions to and from channels-last that are built from it.
#include <algorithm>
#include <numeric>

#include "nodes/copy/copy.h"
#include "ops/copy/transpose.h"
#include "tensor/strided.h"

namespace lowbit::nodes {
namespace {

AxisOrder reversed_order(size_t rank) {
  const AxisOrder order = identity_order(rank);
  return {order.rbegin(), order.rend()};
}

// Moving axes of size 1 leaves the elements where they are.
bool moves_elements(const Shape& shape, AxisOrder order) {
  std::erase_if(order, [&](int axis) { return shape[static_cast<size_t>(axis)] == 1; });
  return !std::is_sorted(order.begin(), order.end());
}

class Transpose final : public Op, public MovesData {
 public:
  explicit Transpose(OrderRule rule) : rule_(std::move(rule)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(0);
    if (type.shape) type.shape = permuted(*type.shape, rule_(type.shape->size()));
    return {type};
  }

  std::optional<AxisOrder> order(const Node& node) const {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    return shape ? std::optional(rule_(shape->size())) : std::nullopt;
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [rule = rule_, type = node.input_type(0).dtype](std::span<const Shape> shapes) {
      AxisOrder order = rule(shapes[0].size());
      if (!moves_elements(shapes[0], order)) return view_binding(permuted(shapes[0], order));
      return Binding{owning_step(ops::prepare_transpose({type, std::move(order)}), shapes)};
    };
  }

 private:
  OrderRule rule_;
};

}  // namespace

AxisOrder identity_order(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

NewOp transpose_by(OrderRule rule) {
  return {"Transpose", std::make_unique<Transpose>(std::move(rule))};
}

NewOp transpose_op(AxisOrder order) {
  return transpose_by(
      [order = std::move(order)](size_t rank) { return normalize_order(order, rank); });
}

AxisOrder channels_first_order(size_t rank) {
  AxisOrder order = identity_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

Value* to_channels_last(Builder& g, Value* value) {
  const auto rule = [](size_t rank) { return inverse_order(channels_first_order(rank)); };
  return g.add(transpose_by(rule), {value});
}

Value* to_channels_first(Builder& g, Value* value) {
  return g.add(transpose_by(channels_first_order), {value});
}

NewOp reverse_axes_op() { return transpose_by(reversed_order); }

std::optional<AxisOrder> transpose_order(const Node* node) {
  const auto* transpose = op_as<Transpose>(node);
  return transpose ? transpose->order(*node) : std::nullopt;
}

}  // namespace lowbit::nodes
