#include "nodes/matmul/row_quantizing_matmul.h"

#include "graph/precision.h"
#include "nodes/matmul/matmul.h"
#include "nodes/matmul/product.h"
#include "ops/matmul/dynamic_matmul.h"

namespace lowbit::nodes {
namespace {

class RowQuantizingMatMul final : public Product, public QuantizesInside {
 public:
  explicit RowQuantizingMatMul(bool is_transposed)
      : Product(DType::f32), is_transposed_(is_transposed) {}

  bool multiplies_integers() const override { return true; }
  bool adopt_integers(Graph& /*graph*/, Node& /*node*/) override { return false; }
  bool absorb_channel_map(const Node& /*node*/, const ChannelMap& /*map*/) override {
    return false;
  }

 private:
  size_t channel_axis() const override { return is_transposed_ ? 0 : 1; }

  std::optional<Shape> output_shape(const TensorType& data,
                                    const TensorType& weights) const override {
    if (!data.shape) return {};
    return product_shape(*data.shape,
                         {weights.dimension(is_transposed_ ? 1 : 0), channels_of(weights)});
  }

  std::unique_ptr<ops::PreparedProduct> pack(const Values& values,
                                             ops::ProductSpec spec) const override {
    spec.weight_scales = ops::elements_as<float>(*values[kWeightScale]);
    spec.weight_zero_points = ops::elements_as<int32_t>(*values[kWeightZeroPoint]);
    const Tensor& weights = *values[kWeights];
    return ops::prepare_row_quantizing_matmul(is_transposed_ ? weights : weights.permute({1, 0}),
                                              spec);
  }

  bool is_transposed_;
};

}  // namespace

NewOp row_quantizing_matmul_op(bool is_transposed) {
  return make_op<RowQuantizingMatMul>(is_transposed);
}

}  // namespace lowbit::nodes
