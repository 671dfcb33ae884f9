// Integer products whose input brings its scales in each run.
#include "ops/matmul/dynamic_matmul.h"
#include "nodes/matmul/matmul.h"

namespace lowbit::nodes {
namespace {

class DynamicMatMul final : public Product {
 public:
  explicit DynamicMatMul(ops::InputScale scale) : Product(DType::f32), scale_(scale) {}

  Need need(const Node& node, size_t input) const override {
    const bool comes_with_data =
        input == kDataScale || input == kDataZeroPoint || input == kSideValues;
    return comes_with_data ? Need::data : Product::need(node, input);
  }

  bool absorb_channel_map(const Node& node, const ChannelMap& map) override {
    return scale_ != ops::InputScale::each_row && Product::absorb_channel_map(node, map);
  }

 private:
  size_t channel_axis() const override { return 1; }

  std::optional<Shape> output_shape(const TensorType& data,
                                    const TensorType& weights) const override {
    if (!data.shape) return {};
    return product_shape(*data.shape, *weights.shape);
  }

  std::unique_ptr<ops::PreparedProduct> pack(const Values& values,
                                             ops::ProductSpec spec) const override {
    spec.input_scale = scale_;
    return ops::prepare_dynamic_matmul(values[kWeights]->permute({1, 0}), spec,
                                       values[kSideWeights]);
  }

  ops::InputScale scale_;
};

}  // namespace

std::unique_ptr<Op> dynamic_matmul_op(ops::InputScale scale) {
  return std::make_unique<DynamicMatMul>(scale);
}

}  // namespace lowbit::nodes
