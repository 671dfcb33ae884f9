// The reduction node. It uses the vector kernels where its type and function have one, and
// otherwise a fallback loop.
#include <algorithm>

#include "graph/function.h"
#include "nodes/reduce/reduce.h"
#include "ops/fallback/reduction.h"
#include "ops/reduce/reduction.h"

namespace lowbit::nodes {
namespace {

using ops::Accumulation;

/// Absent if only a fallback loop computes it.
std::optional<Reduce> kernel_function(Accumulation accumulation, const Node& node) {
  const DType type = node.reads(0).type;
  const bool has_sums = type == DType::f32 || node.input_encoding(0);
  if (!has_sums && !is_8_bit(type)) return {};
  if (accumulation == Accumulation::min || accumulation == Accumulation::max)
    return accumulation == Accumulation::min ? Reduce::min : Reduce::max;
  if (!has_sums || accumulation == Accumulation::product) return {};
  return accumulation == Accumulation::sum ? Reduce::sum : Reduce::mean;
}

class Reduction final : public ParameterizedOp,
                        public AnyLayout,
                        public HasIntegerForm,
                        public Computes,
                        public WorksAlongAxes {
 public:
  explicit Reduction(const ReductionForm& form)
      : function_(form.function), keep_dims_(form.keep_dims), no_axes_(form.no_axes) {}

  ReductionForm form() const { return {function_, keep_dims_, no_axes_}; }

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& type = node.input_type(0);
    if (!type.shape) return {type};
    const size_t rank = type.shape->size();
    if (!constant_values(node)) {
      return {{type.dtype, keep_dims_ ? std::optional(Shape(rank, kUnknown)) : std::nullopt}};
    }
    const std::vector<bool> reduced = axis_mask(axes_of(integers_of(node.constant(1)), rank), rank);
    return {{type.dtype, reduced_shape(*type.shape, reduced, keep_dims_)}};
  }

  std::optional<AxisOrder> adopt_layout(const Node& node, const AxisOrder& order) override {
    if (layout_ || !constant_values(node)) return {};
    layout_ = order;
    if (keep_dims_) return order;
    return order_without(order, axes_of(integers_of(node.constant(1)), order.size()));
  }

  // Declines if no axis is reduced: the node is then a copy, which cannot requantize.
  bool adopt_integers(Graph& /*graph*/, Node& node) override {
    if (function_ == Accumulation::product) return false;
    return no_axes_ != NoAxes::none || (node.constant(1) && node.constant(1)->size() > 0);
  }

  Function function(const Node& /*node*/) const override {
    if (function_ == Accumulation::sum) return Function::sum;
    if (function_ == Accumulation::max) return Function::max;
    return function_ == Accumulation::mean ? Function::mean : Function::other;
  }

  std::optional<Ints> axes(const Node& node) const override {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    if (!keep_dims_ || !constant_values(node)) return {};
    Ints axes = integers_of(node.constant(1));
    if (shape) axes = axes_of(axes, shape->size());
    std::sort(axes.begin(), axes.end());
    if (axes.empty() || (!shape && axes.back() >= 0)) return {};
    for (int64_t& axis : axes) axis = axis_from_end(axis, shape ? shape->size() : kMaxRank);
    std::sort(axes.begin(), axes.end());
    return axes;
  }

  Binder prepare(const Node& node, const Values& values) const override {
    return [this, listed = integers_of(values[1]), input = node.reads(0), output = node.writes(),
            function = kernel_function(function_, node)](std::span<const Shape> shapes) {
      if (listed.empty() && no_axes_ == NoAxes::none) return view_binding(shapes[0]);
      const Ints axes = axes_of(listed, shapes[0].size());
      if (function) {
        const ReductionOptions options{axes, keep_dims_, input, output};
        return Binding{owning_step(ops::prepare_reduction(*function, options), shapes)};
      }
      const std::vector<bool> reduced = axis_mask(axes, shapes[0].size());
      Binding binding{
          owning_step(ops::prepare_fallback_reduction(function_, input.type, reduced), shapes)};
      binding.step.output_shape = reduced_shape(shapes[0], reduced, keep_dims_);
      return binding;
    };
  }

 private:
  Ints axes_of(Ints axes, size_t rank) const {
    if (axes.empty() && no_axes_ != NoAxes::none) {
      const int64_t first = no_axes_ == NoAxes::spatial ? 2 : 0;
      require(first == 0 || rank > 2, "the input has rank ", rank, ", and so no spatial axes");
      for (int64_t axis = first; axis < static_cast<int64_t>(rank); ++axis) axes.push_back(axis);
    }
    for (int64_t& axis : axes) axis = layout_ ? moved_axis(axis, *layout_) : axis;
    return axes;
  }

  Accumulation function_;
  bool keep_dims_;
  NoAxes no_axes_;
  std::optional<AxisOrder> layout_;
};

}  // namespace

Shape reduced_shape(const Shape& input, const std::vector<bool>& reduced, bool keep_dims) {
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? 1 : input[axis]);
  }
  return shape;
}

AxisOrder order_without(const AxisOrder& order, const Ints& dropped) {
  AxisOrder rest;
  for (const int axis : order) {
    if (std::find(dropped.begin(), dropped.end(), axis) != dropped.end()) continue;
    const auto is_before = [axis](int64_t other) { return other < axis; };
    rest.push_back(axis -
                   static_cast<int>(std::count_if(dropped.begin(), dropped.end(), is_before)));
  }
  return rest;
}

NewOp reduction_op(const ReductionForm& form) { return make_op<Reduction>(form); }

std::optional<ReductionForm> reduction_form(const Node* node) {
  const auto* reduction = op_as<Reduction>(node);
  return reduction ? std::optional(reduction->form()) : std::nullopt;
}

}  // namespace lowbit::nodes
