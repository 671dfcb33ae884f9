// Looking up rows of a table.
#pragma once

#include "nodes/quantize/quantize.h"
#include "ops/quantize/gguf_matrix.h"

namespace lowbit::nodes {

/// The inputs are the indices of rows, and then those that `read` takes.
std::unique_ptr<Op> quantized_gather_op(DType type, int64_t columns, MatrixReader read);
/// The inputs are the indices of rows, and the constant panels of `layout`.
NewOp gguf_gather_op(const ops::GgufLayout& layout);

}  // namespace lowbit::nodes
