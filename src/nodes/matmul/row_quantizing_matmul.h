#pragma once

#include "nodes/checks.h"

namespace lowbit::nodes {

/// The product of f32 rows, which it quantizes as it runs, and an 8-bit constant matrix with one
/// scale or one for each output. The inputs are those of `Product`.
NewOp row_quantizing_matmul_op(bool is_transposed);

}  // namespace lowbit::nodes
