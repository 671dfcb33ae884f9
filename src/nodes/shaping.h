// What the operators that build, pick or rearrange elements share.
#pragma once

#include "nodes/checks.h"

namespace lowbit::nodes {

/// For an operator whose options and lists keep counting axes in the model's order, whatever
/// order its data is stored in.
class KeepsModelAxes : public AnyLayout {
 public:
  std::optional<AxisOrder> adopt_layout(const Node& node, const AxisOrder& order) override;

 protected:
  size_t stored_axis(int64_t axis, size_t rank) const;
  /// Both reorder a list with one item for each axis.
  Ints in_model_order(const Ints& stored) const;
  Ints in_stored_order(const Ints& model) const;

 private:
  std::optional<AxisOrder> layout_;
};

/// An operator whose output's shape depends on its inputs' elements. It needs them all by value,
/// and computes its result while it is prepared.
class ComputedOp : public Op {
 public:
  Need need(const Node& /*node*/, size_t /*input*/) const final { return Need::value; }
  Binder prepare(const Node& node, const Values& values) const final;

 private:
  virtual Tensor compute(const Values& values) const = 0;
};

/// A list of sizes. Throws if one is negative or there are too many.
Shape sizes_of(const Tensor* list);

/// A shape of unknown sizes; absent if the rank is negative. Throws if it is too high.
std::optional<Shape> unknown_sizes(int64_t rank);

/// `axes`, or if it is null all of `rank` axes, counted from the start. Throws if one is repeated.
Ints listed_axes(const Tensor* axes, size_t rank);

/// A new tensor of one element as a node stores it: quantized from f32, if there is an encoding.
Tensor stored_element(const Tensor& element, const std::optional<Encoding>& encoding);

/// The one element of a tensor, as an integer.
int64_t integer_of(const Tensor& scalar, std::string_view role);

}  // namespace lowbit::nodes
