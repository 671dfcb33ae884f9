#include "ops/attention/linear_attention.h"
#include "nodes/attention/attention.h"

namespace lowbit::nodes {
namespace {

class LinearAttention final : public Op {
 public:
  explicit LinearAttention(const ops::LinearAttentionSpec& spec) : spec_(spec) {}

  std::vector<TensorType> infer(const Node& /*node*/) const override {
    std::vector<TensorType> types;
    for (size_t rank = 3; rank <= (spec_.keeps_states ? 5 : 4); ++rank) {
      types.push_back({DType::f32, Shape(rank, kUnknown)});
    }
    return types;
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [spec = spec_](std::span<const Shape> shapes) {
      ops::LinearAttentionStep bound = ops::linear_attention_step(spec, shapes);
      return Binding{std::move(bound.step), std::move(bound.state_shapes)};
    };
  }

 private:
  ops::LinearAttentionSpec spec_;
};

}  // namespace

NewOp linear_attention_op(const ops::LinearAttentionSpec& spec) {
  return make_op<LinearAttention>(spec);
}

}  // namespace lowbit::nodes
