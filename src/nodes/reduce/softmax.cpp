#include "ops/reduce/softmax.h"
#include "graph/function.h"
#include "nodes/reduce/reduce.h"

namespace lowbit::nodes {
namespace {

class Softmax final : public Op, public AnyLayout, public Computes, public WorksAlongAxes {
 public:
  Softmax(SoftmaxAxes axes, bool takes_log)
      : flattens_(axes.flattens), takes_log_(takes_log), axis_(axes.axis) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_floats(node.input(0), "the input");
    return {node.input_type(0)};
  }

  std::optional<AxisOrder> adopt_layout(const Node& /*node*/, const AxisOrder& order) override {
    if (flattens_) return {};
    axis_ = moved_axis(axis_, order);
    return order;
  }

  Function function(const Node& /*node*/) const override {
    return takes_log_ ? Function::other : Function::softmax;
  }

  std::optional<Ints> axes(const Node& node) const override {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    if (!shape && axis_ >= 0) return {};
    Ints axes = {axis_from_end(axis_, shape ? shape->size() : kMaxRank)};
    while (flattens_ && axes.back() < -1) axes.push_back(axes.back() + 1);
    return axes;
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    Binder binder =
        binder_of(ops::prepare_softmax({node.writes().type, flattens_ ? 1 : axis_, takes_log_}),
                  kFirstOperand);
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
  bool takes_log_;
  int64_t axis_;
};

}  // namespace

NewOp softmax_op(SoftmaxAxes axes, bool takes_log) {
  return {takes_log ? "LogSoftmax" : "Softmax", std::make_unique<Softmax>(axes, takes_log)};
}

}  // namespace lowbit::nodes
