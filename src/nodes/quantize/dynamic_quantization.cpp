// Quantization whose scales are found in each run.
#include "ops/quantize/dynamic_quantization.h"
#include "graph/equivalence.h"
#include "nodes/quantize/quantize.h"

namespace lowbit::nodes {
namespace {

class DynamicQuantize final : public Op, public Comparable {
 public:
  bool equals(const Op& /*other*/) const override { return true; }

  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(0), {DType::f32}, "the input");
    return {{DType::u8, node.input_type(0).shape}, {DType::f32, Shape{}}, {DType::u8, Shape{}}};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [prepared =
                std::shared_ptr(ops::prepare_dynamic_quantize())](std::span<const Shape> shapes) {
      return Binding{.step = prepared->reshape(shapes), .further_shapes = {Shape{}, Shape{}}};
    };
  }
};

class RowQuantize final : public Op {
 public:
  explicit RowQuantize(ops::RowQuantizeSpec spec) : spec_(std::move(spec)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    return {{node.output_encoding ? node.output_encoding->type : spec_.output, shape},
            {DType::f32, shape ? std::optional(scales_shape(*shape)) : std::nullopt}};
  }

  // The levels may have changed from s8 to u8 since the node was made.
  Binder prepare(const Node& node, const Values& /*values*/) const override {
    ops::RowQuantizeSpec spec = spec_;
    spec.output = node.writes().type;
    return [prepared = std::shared_ptr(ops::prepare_row_quantize(std::move(spec)))](
               std::span<const Shape> shapes) {
      return Binding{.step = prepared->reshape(shapes),
                     .further_shapes = {scales_shape(shapes[0])}};
    };
  }

 private:
  static Shape scales_shape(Shape shape) {
    if (!shape.empty()) shape.back() = 1;
    return shape;
  }

  ops::RowQuantizeSpec spec_;
};

}  // namespace

std::unique_ptr<Op> row_quantize_op(ops::RowQuantizeSpec spec) {
  return std::make_unique<RowQuantize>(std::move(spec));
}

NewOp dynamic_quantize_op() {
  return {"DynamicQuantizeLinear", std::make_unique<DynamicQuantize>()};
}

bool is_row_quantize(const Node* node) { return op_as<RowQuantize>(node) != nullptr; }

}  // namespace lowbit::nodes
