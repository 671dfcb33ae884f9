// ArgMax, ArgMin, Hardmax and TopK.
#include "ops/reduce/ranking.h"

#include "nodes/checks.h"
#include "nodes/reduction.h"
#include "nodes/softmax.h"

namespace lowbit::nodes {
namespace {

class ExtremeIndex final : public Op, public AnyLayout {
 public:
  ExtremeIndex(Attributes& attributes, bool seeks_greatest)
      : axis_(attributes.integer("axis", 0)),
        seeks_greatest_(seeks_greatest),
        keep_dims_(attributes.flag("keepdims", true)),
        takes_last_(attributes.flag("select_last_index")) {}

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
  explicit TopK(Attributes& attributes)
      : axis_(attributes.integer("axis", -1)), seeks_greatest_(attributes.flag("largest", true)) {
    attributes.ignore("sorted");  // Sorted results serve both settings.
  }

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

void import_arg_max(Import& import) {
  import.emit(import.make<ExtremeIndex>(import.attributes, true), {import.input(0)});
}

void import_arg_min(Import& import) {
  import.emit(import.make<ExtremeIndex>(import.attributes, false), {import.input(0)});
}

void import_hardmax(Import& import) {
  import.emit(import.make<Hardmax>(read_softmax_axes(import.attributes, import.opset())),
              {import.input(0)});
}

void import_top_k(Import& import) {
  Value* k = import.opset() >= 10
                 ? import.input(1)
                 : import.constant(ops::vector_tensor(Ints{import.attributes.get<int64_t>("k")}));
  import.emit(import.make<TopK>(import.attributes), {import.input(0), k});
}

}  // namespace lowbit::nodes
