#include "ops/matmul/expert_matmul.h"
#include "nodes/matmul/matmul.h"

namespace lowbit::nodes {
namespace {

class GroupedMatMul final : public Op {
 public:
  enum Input : uint8_t { kData, kWeights, kIndices, kBias };

  explicit GroupedMatMul(bool is_transposed) : is_transposed_(is_transposed) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& indices = node.input_type(kIndices);
    const int64_t outputs = node.input_type(kWeights).dimension(is_transposed_ ? 1 : 2);
    return {
        {node.input_type(kData).dtype, Shape{indices.dimension(0), indices.dimension(1), outputs}}};
  }

  Need need(const Node& /*node*/, size_t input) const override {
    return input == kWeights || input == kBias ? Need::value : Need::data;
  }

  bool takes_half_weights(const Node& /*node*/, size_t input) const override {
    return input == kWeights;
  }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    const Tensor& weights = *values[kWeights];
    require(weights.rank() == 3, "the weights have shape ", weights.shape(),
            ", but must have rank 3");
    return binder_of(
        ops::prepare_expert_matmul(is_transposed_ ? weights : weights.permute({0, 2, 1}),
                                   values[kBias] ? std::optional(*values[kBias]) : std::nullopt));
  }

 private:
  bool is_transposed_;
};

}  // namespace

NewOp expert_matmul_op(bool is_transposed) { return make_op<GroupedMatMul>(is_transposed); }

}  // namespace lowbit::nodes
