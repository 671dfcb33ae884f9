// The operators for types and functions that have no kernel, and run in simple loops.
#pragma once

#include "nodes/checks.h"
#include "ops/conv/transposed_convolution.h"
#include "ops/fallback/pooling.h"

namespace lowbit::nodes {

/// Of f64, or of integers of 32 or 64 bits.
NewOp fallback_matmul_op();
/// Of channels-first f64. The inputs are the data, the weights and perhaps the bias.
NewOp fallback_convolution_op(ops::TransposedWindow window, bool is_transposed, int64_t groups);
/// Both take channels-last f64. `power` is that of a norm.
NewOp fallback_pool_op(ops::Window window, ops::FallbackPool function, double power);
NewOp global_norm_pool_op(double power);

/// Of the square matrices in the last two axes.
NewOp determinant_op();

}  // namespace lowbit::nodes
