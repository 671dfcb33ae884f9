#include "ops/attention/rotary.h"
#include "graph/line_wise.h"
#include "nodes/attention/attention.h"

namespace lowbit::nodes {
namespace {

class RotaryEmbedding final : public Op, public LineWise {
 public:
  explicit RotaryEmbedding(const ops::RotarySpec& spec) : spec_(spec) {}

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  size_t mixed_axes(size_t /*rank*/) const override { return 1; }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [spec = spec_](std::span<const Shape> shapes) {
      return Binding{.step = ops::rotary_step(spec, shapes), .overwritable = kFirstOperand};
    };
  }

 private:
  ops::RotarySpec spec_;
};

}  // namespace

NewOp rotary_op(const ops::RotarySpec& spec) { return make_op<RotaryEmbedding>(spec); }

}  // namespace lowbit::nodes
