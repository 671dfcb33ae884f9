#include "graph/precision.h"
#include "nodes/matmul/matmul.h"

namespace lowbit::nodes {
namespace {

class BlockMatMul final : public Product, public QuantizesInside {
 public:
  BlockMatMul(DType type, int64_t depth, int64_t outputs, ops::BlockArithmetic arithmetic,
              MatrixReader read)
      : Product(type),
        depth_(depth),
        outputs_(outputs),
        arithmetic_(arithmetic),
        read_(std::move(read)) {}

  bool multiplies_integers() const override {
    return arithmetic_ == ops::BlockArithmetic::integers;
  }

 private:
  size_t channel_axis() const override { return 0; }
  int64_t channels_of(const TensorType& /*weights*/) const override { return outputs_; }

  std::optional<Shape> output_shape(const TensorType& data,
                                    const TensorType& /*weights*/) const override {
    if (!data.shape) return {};
    const bool is_free = !data.shape->empty() && data.shape->back() == kUnknown;
    return ops::matrix_output_shape(*data.shape, is_free ? kUnknown : depth_, outputs_);
  }

  std::unique_ptr<ops::PreparedProduct> pack(const Values& values,
                                             ops::ProductSpec spec) const override {
    return ops::prepare_block_matmul(
        read_(*values[kWeights], *values[kWeightScale], values[kWeightZeroPoint]), arithmetic_,
        spec);
  }

  int64_t depth_;
  int64_t outputs_;
  ops::BlockArithmetic arithmetic_;
  MatrixReader read_;
};

}  // namespace

std::unique_ptr<Op> block_matmul_op(DType type, int64_t depth, int64_t outputs,
                                    ops::BlockArithmetic arithmetic, MatrixReader read) {
  return std::make_unique<BlockMatMul>(type, depth, outputs, arithmetic, std::move(read));
}

}  // namespace lowbit::nodes
