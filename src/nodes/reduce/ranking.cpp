// ArgMax, ArgMin, Hardmax and TopK.
#include "ops/reduce/ranking.h"
#include "nodes/reduce/reduce.h"

namespace lowbit::nodes {
namespace {

class ExtremeIndex final : public Op, public AnyLayout {
 public:
  explicit ExtremeIndex(const ExtremeIndexOptions& options)
      : axis_(options.axis),
        seeks_greatest_(options.seeks_greatest),
        keep_dims_(options.keep_dims),
        takes_last_(options.takes_last) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_numbers(node.input(0), "the input");
    const std::optional<Shape>& shape = node.input_type(0).shape;
    return {{DType::s64, shape ? std::optional(output_shape(*shape)) : std::nullopt}};
  }

  std::optional<AxisOrder> adopt_layout(const Node& /*node*/, const AxisOrder& order) override {
    axis_ = moved_axis(axis_, order);
    return keep_dims_ ? order : order_without(order, {axis_});
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.reads(0).type](std::span<const Shape> shapes) {
      ops::Step step =
          ops::extreme_index_step({type, axis_, seeks_greatest_}, takes_last_, shapes[0]);
      step.output_shape = output_shape(shapes[0]);
      return Binding{std::move(step)};
    };
  }

 private:
  Shape output_shape(const Shape& input) const {
    return reduced_shape(input, axis_mask({axis_}, input.size()), keep_dims_);
  }

  int64_t axis_;
  bool seeks_greatest_;
  bool keep_dims_;
  bool takes_last_;
};

class Hardmax final : public Op {
 public:
  explicit Hardmax(SoftmaxAxes axes) : axes_(axes) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_floats(node.input(0), "the input");
    return {node.input_type(0)};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [axes = axes_, type = node.reads(0).type](std::span<const Shape> shapes) {
      return Binding{ops::extreme_mask_step({type, axes.axis}, axes.flattens, shapes[0])};
    };
  }

 private:
  SoftmaxAxes axes_;
};

class TopK final : public ParameterizedOp {
 public:
  TopK(int64_t axis, bool seeks_greatest) : axis_(axis), seeks_greatest_(seeks_greatest) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_numbers(node.input(0), "the input");
    check_index_type(node.input(1), "k");
    TensorType type = node.input_type(0);
    if (type.shape) {
      (*type.shape)[normalize_axis(axis_, type.shape->size())] =
          node.constant(1) ? k_of(*node.constant(1)) : kUnknown;
    }
    return {type, {DType::s64, type.shape}};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    return [ranking = ops::Ranking{node.reads(0).type, axis_, seeks_greatest_},
            k = k_of(*values[1])](std::span<const Shape> shapes) {
      Binding binding = {ops::top_k_step(ranking, k, shapes[0])};
      binding.further_shapes = {binding.step.output_shape};
      return binding;
    };
  }

 private:
  static int64_t k_of(const Tensor& tensor) {
    const Ints k = integers_of(&tensor);
    require(k.size() == 1 && k[0] >= 0, "k is ", k, ", but must be one count");
    return k[0];
  }

  int64_t axis_;
  bool seeks_greatest_;
};

}  // namespace

NewOp extreme_index_op(const ExtremeIndexOptions& options) {
  return make_op<ExtremeIndex>(options);
}
NewOp hardmax_op(SoftmaxAxes axes) { return make_op<Hardmax>(axes); }
NewOp top_k_op(int64_t axis, bool seeks_greatest) { return make_op<TopK>(axis, seeks_greatest); }

}  // namespace lowbit::nodes
