// Products and tables whose weights stay in 4 or 8 bits.
#pragma once

#include <functional>

#include "graph/matrix_traits.h"
#include "nodes/row_product.h"
#include "ops/matmul/block_matmul.h"

namespace lowbit::nodes {

/// Views a node's levels, scales and optional zero points as a matrix; throws if they make none.
using MatrixReader = std::function<ops::QuantizedMatrix(const Tensor& levels, const Tensor& scales,
                                                        const Tensor* zero_points)>;

/// For the inputs of a DequantizeLinear of a matrix.
MatrixReader dequantize_reader(Spread spread, bool transpose);

/// The inputs are those of `RowProduct`, and `read` gives [outputs, depth].
std::unique_ptr<Op> block_matmul_op(DType type, int64_t depth, int64_t outputs,
                                    ops::BlockArithmetic arithmetic, MatrixReader read);

/// The inputs are the indices of rows, and then those that `read` takes.
std::unique_ptr<Op> quantized_gather_op(DType type, int64_t columns, MatrixReader read);

}  // namespace lowbit::nodes
