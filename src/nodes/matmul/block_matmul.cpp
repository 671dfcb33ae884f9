#include "nodes/matmul/matmul.h"

namespace lowbit::nodes {
namespace {

class BlockMatMul final : public RowProduct {
 public:
  BlockMatMul(DType type, int64_t depth, int64_t outputs, ops::BlockArithmetic arithmetic,
              MatrixReader read)
      : RowProduct(type, depth, outputs), arithmetic_(arithmetic), read_(std::move(read)) {}

 private:
  std::unique_ptr<ops::Prepared> pack(const Node& node, const Values& values,
                                      const ops::Epilogue& epilogue) const override {
    return ops::prepare_block_matmul(
        read_(*values[kWeights], *values[kWeightScale], values[kWeightZeroPoint]),
        {node.input_type(kData).dtype, arithmetic_, epilogue});
  }

  ops::BlockArithmetic arithmetic_;
  MatrixReader read_;
};

}  // namespace

std::unique_ptr<Op> block_matmul_op(DType type, int64_t depth, int64_t outputs,
                                    ops::BlockArithmetic arithmetic, MatrixReader read) {
  return std::make_unique<BlockMatMul>(type, depth, outputs, arithmetic, std::move(read));
}

}  // namespace lowbit::nodes
