#pragma once

#include "nodes/row_product.h"
#include "ops/quantize/row_quantization.h"

namespace lowbit::nodes {

/// MatMulInteger, times the product of the data's scale and the weights'. The inputs are those of
/// `RowProduct`; `weights` is the shape of the weights, [depth, outputs].
std::unique_ptr<Op> dynamic_matmul_op(const Shape& weights);

/// Its outputs are the levels of its input, and a scale for each row.
struct QuantizesRows {
  virtual ~QuantizesRows() = default;
};

std::unique_ptr<Op> row_quantize_op(ops::RowQuantizeSpec spec);

/// MatMulInteger, times a scale for each row and then the weights'. The data's zero point is in the
/// encoding of its edge, which leaves that input free for the side values.
std::unique_ptr<Op> scaled_rows_matmul_op(const Shape& weights);
inline constexpr size_t kSideValues = RowProduct::kDataZeroPoint;
inline constexpr size_t kSideWeights = RowProduct::kBias + 1;

}  // namespace lowbit::nodes
