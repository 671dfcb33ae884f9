// The 8-bit product of the operator API whose input brings its scales and zero points in each call.
#pragma once

#include "kernels/dispatch.h"
#include "ops/matmul/product.h"

namespace lowbit::ops {

/// Each row's result is that of `prepare_grouped_matmul` for the row's own encoding, but sums wrap
/// like an s32 output. The step takes the data, and then a `RowParams`.
std::unique_ptr<PreparedProduct> prepare_per_call_matmul(
    const Tensor& weights, int64_t groups, ProductSpec spec,
    const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
