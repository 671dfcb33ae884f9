#include "nodes/matmul/matmul.h"
#include "nodes/fallback/fallback.h"
#include "ops/fallback/matmul.h"

namespace lowbit::nodes {
namespace {

class FallbackMatMul final : public Op {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& a = node.input_type(0);
    const TensorType& b = node.input_type(1);
    if (!a.shape || !b.shape) return {{a.dtype}};
    return {{a.dtype, product_shape(*a.shape, *b.shape)}};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [type = node.writes().type](std::span<const Shape> shapes) {
      const Shape& a = shapes[0];
      const Shape& b = shapes[1];
      const Shape shape = product_shape(a, b);
      Binding binding{ops::fallback_matmul_step(type, a.size() == 1 ? Shape{1, a[0]} : a,
                                                b.size() == 1 ? Shape{b[0], 1} : b)};
      binding.step.output_shape = shape;
      return binding;
    };
  }
};

}  // namespace

NewOp fallback_matmul_op() { return make_op<FallbackMatMul>(); }

}  // namespace lowbit::nodes
