// The node that passes make of several elementwise ones.
#include "graph/line_wise.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::nodes {
namespace {

class ElementwiseExpression final : public Op, public LineWise {
 public:
  ElementwiseExpression(Expression expression, TensorType output)
      : expression_(std::move(expression)), output_(std::move(output)) {}

  std::vector<TensorType> infer(const Node& /*node*/) const override { return {output_}; }

  // Its constants have a value for each channel at most.
  size_t mixed_axes(size_t /*rank*/) const override { return 1; }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    const size_t overwritable = std::min<size_t>(expression_.input_count, 31);
    return binder_of(ops::prepare_expression(expression_), (1U << overwritable) - 1);
  }

 private:
  Expression expression_;
  TensorType output_;
};

}  // namespace

std::unique_ptr<Op> expression_op(Expression expression, TensorType output) {
  return std::make_unique<ElementwiseExpression>(std::move(expression), std::move(output));
}

}  // namespace lowbit::nodes
