#pragma once

#include "nodes/row_product.h"

namespace lowbit::nodes {

/// MatMulInteger, times the product of the data's scale and the weights'. The inputs are those of
/// `RowProduct`; `weights` is the shape of the weights, [depth, outputs].
std::unique_ptr<Op> dynamic_matmul_op(const Shape& weights);

}  // namespace lowbit::nodes
