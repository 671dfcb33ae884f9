// ReduceSum, ReduceMean, ReduceMin, ReduceMax, and the global pools.
#include "ops/reduction.h"

#include <algorithm>
#include <utility>

#include "graph/function.h"
#include "nodes/checks.h"
#include "nodes/quantize.h"
#include "nodes/transpose.h"

namespace lowbit::nodes {
namespace {

/// What an empty list of axes stands for.
enum class NoAxes : uint8_t { all, none, spatial };

class Reduction final : public ParameterizedOp,
                        public AnyLayout,
                        public HasIntegerForm,
                        public Computes,
                        public WorksAlongAxes {
 public:
  Reduction(Reduce function, bool keep_dims, NoAxes no_axes)
      : function_(function), keep_dims_(keep_dims), no_axes_(no_axes) {}

  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(0);
    if (!type.shape) return {type};
    const Shape input = *std::exchange(type.shape, Shape{});
    if (!constant_values(node)) {
      type.shape = keep_dims_ ? std::optional(Shape(input.size(), kUnknown)) : std::nullopt;
      return {type};
    }
    const size_t rank = input.size();
    const std::vector<bool> reduced = axis_mask(axes_of(integers_of(node.constant(1)), rank), rank);
    for (size_t axis = 0; axis < rank; ++axis) {
      if (!reduced[axis] || keep_dims_) type.shape->push_back(reduced[axis] ? 1 : input[axis]);
    }
    return {type};
  }

  std::optional<AxisOrder> adopt_layout(const Node& node, const AxisOrder& order) override {
    if (layout_ || !constant_values(node)) return {};
    layout_ = order;
    if (keep_dims_) return order;
    // The order of the axes that remain, renumbered.
    const Ints axes = axes_of(integers_of(node.constant(1)), order.size());
    AxisOrder rest;
    for (const int axis : order) {
      if (std::find(axes.begin(), axes.end(), axis) != axes.end()) continue;
      const auto is_before = [axis](int64_t reduced) { return reduced < axis; };
      rest.push_back(axis - static_cast<int>(std::count_if(axes.begin(), axes.end(), is_before)));
    }
    return rest;
  }

  // With no axes to reduce it would have to requantize.
  bool adopt_integers(Graph& /*graph*/, Node& node) override {
    return no_axes_ != NoAxes::none || (node.constant(1) && node.constant(1)->size() > 0);
  }

  Function function(const Node& /*node*/) const override {
    if (function_ == Reduce::sum) return Function::sum;
    if (function_ == Reduce::max) return Function::max;
    return function_ == Reduce::mean ? Function::mean : Function::other;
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
    return [this, listed = integers_of(values[1]), input = node.reads(0),
            output = node.writes()](std::span<const Shape> shapes) {
      if (listed.empty() && no_axes_ == NoAxes::none) return view_binding(shapes[0]);
      const ReductionOptions options{axes_of(listed, shapes[0].size()), keep_dims_, input, output};
      return Binding{owning_step(ops::prepare_reduction(function_, options), shapes)};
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

  Reduce function_;
  bool keep_dims_;
  NoAxes no_axes_;
  std::optional<AxisOrder> layout_;
};

void import_reduction(Import& import, Reduce function, int64_t axes_are_input_since) {
  using enum DType;
  Value* input = import.input(0);
  if (function == Reduce::min || function == Reduce::max) {
    check_type(input, {f32, f16, u8, s8}, "the input");
  } else {
    check_type(input, {f32, f16}, "the input");
  }
  const bool is_noop = import.attributes.flag("noop_with_empty_axes");
  import.emit(import.make<Reduction>(function, import.attributes.flag("keepdims", true),
                                     is_noop ? NoAxes::none : NoAxes::all),
              {input, list_argument(import, "axes", axes_are_input_since, 1)});
}

Value* global_pool(Import& import, Reduce function, Value* input) {
  check_type(input, {DType::f32, DType::f16}, "the input");
  return import.add(import.make<Reduction>(function, true, NoAxes::spatial), {input});
}

}  // namespace

void import_reduce_sum(Import& import) { import_reduction(import, Reduce::sum, 13); }
void import_reduce_mean(Import& import) { import_reduction(import, Reduce::mean, 18); }
void import_reduce_min(Import& import) { import_reduction(import, Reduce::min, 18); }
void import_reduce_max(Import& import) { import_reduction(import, Reduce::max, 18); }

void import_global_average_pool(Import& import) {
  import.set_output(0, global_pool(import, Reduce::mean, import.input(0)));
}

void import_global_max_pool(Import& import) {
  import.set_output(0, global_pool(import, Reduce::max, import.input(0)));
}

void import_qlinear_global_average_pool(Import& import) {
  const bool channels_last = import.attributes.flag("channels_last");
  Value* value = dequantized_input(import, 0);
  if (channels_last) value = to_channels_first(import, value);
  value = global_pool(import, Reduce::mean, value);
  quantize_output(import, channels_last ? to_channels_last(import, value) : value, 3);
}

}  // namespace lowbit::nodes
