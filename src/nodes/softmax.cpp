#include "nodes/softmax.h"

#include "graph/function.h"
#include "nodes/binary.h"
#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/quantize.h"
#include "nodes/reduction.h"
#include "nodes/unary.h"
#include "ops/softmax.h"

namespace lowbit::nodes {
namespace {

class Softmax final : public Op, public AnyLayout, public Computes, public WorksAlongAxes {
 public:
  explicit Softmax(SoftmaxAxes axes) : flattens_(axes.flattens), axis_(axes.axis) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(0), {DType::f32, DType::f16}, "the input");
    return {node.input_type(0)};
  }

  std::optional<AxisOrder> adopt_layout(const Node& /*node*/, const AxisOrder& order) override {
    if (flattens_) return {};
    axis_ = moved_axis(axis_, order);
    return order;
  }

  Function function(const Node& /*node*/) const override { return Function::softmax; }

  std::optional<Ints> axes(const Node& node) const override {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    if (!shape && axis_ >= 0) return {};
    Ints axes = {axis_from_end(axis_, shape ? shape->size() : kMaxRank)};
    while (flattens_ && axes.back() < -1) axes.push_back(axes.back() + 1);
    return axes;
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    Binder binder =
        binder_of(ops::prepare_softmax({node.writes().type, flattens_ ? 1 : axis_}), kFirstOperand);
    if (!flattens_) return binder;
    return [binder, axis = axis_](std::span<const Shape> shapes) {
      const std::span sizes(shapes[0]);
      const size_t split = normalize_axis(axis, sizes.size());
      const Shape matrix = {element_count(sizes.first(split)), element_count(sizes.subspan(split))};
      Binding binding = binder({&matrix, 1});
      binding.step.output_shape = shapes[0];
      return binding;
    };
  }

 private:
  bool flattens_;
  int64_t axis_;
};

// The logarithm of a sum of terms of which the greatest is 1. Those below 1 are summed apart, since
// next to a 1 they could vanish.
Value* log_of_sum(Import& import, Value* terms, SoftmaxAxes axes) {
  using enum ops::BinaryFunction;
  Value* ones = apply(import, {ops::UnaryFunction::floor}, terms);
  Value* count = reduce_along(import, ops::Fold::sum, ones, axes);
  Value* ties = apply(import, subtract, count, scalar_like(import, count, 1));
  Value* rest = reduce_along(import, ops::Fold::sum, apply(import, subtract, terms, ones), axes);
  return apply(import, {ops::UnaryFunction::log1p}, apply(import, add, ties, rest));
}

void import_decomposed(Import& import, bool takes_log) {
  using enum ops::BinaryFunction;
  const SoftmaxAxes axes = read_softmax_axes(import.attributes, import.opset());
  const DType type = import.input(0)->type.dtype;
  check_floats(import.input(0), "the input");
  Value* x = cast(import, import.input(0), computed_as(type));
  x = apply(import, subtract, x, reduce_along(import, ops::Fold::max, x, axes));
  Value* terms = apply(import, {ops::UnaryFunction::exp}, x);
  Value* result =
      takes_log ? apply(import, subtract, x, log_of_sum(import, terms, axes))
                : apply(import, divide, terms, reduce_along(import, ops::Fold::sum, terms, axes));
  import.set_output(0, cast(import, result, type));
}

}  // namespace

NewOp softmax_op(int64_t axis) {
  return {"Softmax", std::make_unique<Softmax>(SoftmaxAxes{axis, false})};
}

void import_log_softmax(Import& import) { import_decomposed(import, true); }

void import_softmax(Import& import) {
  if (import.input(0)->type.dtype == DType::f64) return import_decomposed(import, false);
  import.emit(import.make<Softmax>(read_softmax_axes(import.attributes, import.opset())),
              {import.input(0)});
}

void import_qlinear_softmax(Import& import) {
  NewOp softmax = import.make<Softmax>(
      read_softmax_axes(import.attributes, import.attributes.get<int64_t>("opset")));
  quantize_output(import, import.add(std::move(softmax), {dequantized_input(import, 0)}), 3);
}

}  // namespace lowbit::nodes
