#include "nodes/copy/slice_update.h"

#include "ops/copy/slice_update.h"

namespace lowbit::nodes {
namespace {

class SliceUpdate final : public Op {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    check_same_type(node.input(0), node.input(1), "the update");
    check_type(node.input(2), {DType::s64}, "the starts");
    return {node.input_type(0)};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [type = node.writes().type](std::span<const Shape> shapes) {
      return Binding{.step = ops::slice_update_step(type, shapes[0], shapes[1], shapes[2]),
                     .overwritable = kFirstOperand};
    };
  }
};

}  // namespace

NewOp slice_update_op() { return make_op<SliceUpdate>(); }

}  // namespace lowbit::nodes
