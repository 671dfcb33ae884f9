#include "ops/fallback/determinant.h"

#include "nodes/fallback/fallback.h"

namespace lowbit::nodes {
namespace {

class Determinant final : public Op {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(0), {DType::f32, DType::f64}, "the input");
    const TensorType& input = node.input_type(0);
    if (!input.shape || input.shape->size() < 2) return {{input.dtype}};
    return {{input.dtype, Shape(input.shape->begin(), input.shape->end() - 2)}};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [type = node.input_type(0).dtype](std::span<const Shape> shapes) {
      return Binding{ops::determinant_step(type, shapes[0])};
    };
  }
};

}  // namespace

NewOp determinant_op() { return make_op<Determinant>(); }

}  // namespace lowbit::nodes
