// Integer products whose input brings its scales in each run.
#include "ops/matmul/dynamic_matmul.h"
#include "nodes/matmul/matmul.h"
#include "nodes/matmul/product_numbers.h"

namespace lowbit::nodes {
namespace {

class IntegerRowProduct : public RowProduct {
 public:
  explicit IntegerRowProduct(const Shape& weights)
      : RowProduct(DType::f32, weights[0], weights[1]) {}

 protected:
  ops::DynamicMatMulSpec spec_of(const Node& node, const Values& values,
                                 const ops::Epilogue& epilogue) const {
    const Tensor* zero_points = values[kWeightZeroPoint];
    return {node.input_type(kData).dtype,
            ops::elements_as<float>(per_channel(*values[kWeightScale], channels(), "weight scale")),
            zero_points ? ops::elements_as<int32_t>(
                              per_channel(*zero_points, channels(), "weight zero point"))
                        : std::vector{0},
            epilogue};
  }
};

class DynamicMatMul final : public IntegerRowProduct {
 public:
  using IntegerRowProduct::IntegerRowProduct;

 private:
  std::unique_ptr<ops::Prepared> pack(const Node& node, const Values& values,
                                      const ops::Epilogue& epilogue) const override {
    return ops::prepare_dynamic_matmul(values[kWeights]->permute({1, 0}),
                                       spec_of(node, values, epilogue));
  }
};

class ScaledRowsMatMul final : public IntegerRowProduct {
 public:
  using IntegerRowProduct::IntegerRowProduct;

 private:
  std::unique_ptr<ops::Prepared> pack(const Node& node, const Values& values,
                                      const ops::Epilogue& epilogue) const override {
    ops::ScaledRowsMatMulSpec spec = {spec_of(node, values, epilogue),
                                      node.reads(kData).zero_point};
    if (values[kSideWeights]) spec.side_weights = *values[kSideWeights];
    return ops::prepare_scaled_rows_matmul(values[kWeights]->permute({1, 0}), spec);
  }
};

}  // namespace

std::unique_ptr<Op> dynamic_matmul_op(const Shape& weights) {
  return std::make_unique<DynamicMatMul>(weights);
}

std::unique_ptr<Op> scaled_rows_matmul_op(const Shape& weights) {
  return std::make_unique<ScaledRowsMatMul>(weights);
}

}  // namespace lowbit::nodes
