// 8-bit products whose input brings its scale or its zero point in each run.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "ops/matmul/product.h"

namespace lowbit::ops {

/// A product into f32 of 8-bit `weights`, which are [outputs, depth] with any strides. Its `sum`,
/// of `(x - x_zp) * (w - w_zp)`, wraps like an s32 output. By the spec's `input_scale`:
///
/// - `each_run` gives `float(sum) * (x_scale * w_scale)`. The step takes `x`, its one f32 scale
///   and its one zero point; the spec's are 1 and 0.
/// - `each_row` gives `float(sum) * x_scale * w_scale + side`, and has no channel scales. The step
///   takes `x` and an f32 scale for each row. With f32 `side_weights` of [side depth, outputs] it
///   also takes that many f32 values for each row, and `side` is their float product.
std::unique_ptr<PreparedProduct> prepare_dynamic_matmul(
    const Tensor& weights, const ProductSpec& spec, const Tensor* side_weights = nullptr,
    const kernels::Table& table = kernels::active());

/// The `each_run` product of an f32 input, which each run quantizes as DynamicQuantizeLinear does.
/// The step takes that input, and perhaps the spec's residual.
std::unique_ptr<Prepared> prepare_quantizing_matmul(
    const Tensor& weights, ProductSpec spec, const kernels::Table& table = kernels::active());

/// The `each_row` product of an f32 input, whose rows each run quantizes as the default
/// `RowQuantizeSpec` says. The step takes the same.
std::unique_ptr<PreparedProduct> prepare_row_quantizing_matmul(
    const Tensor& weights, ProductSpec spec, const kernels::Table& table = kernels::active());

/// Runs a product with an s32 output, which was prepared for an input zero point of 0, on an input
/// of `type` and its one zero point. The first `batch_axes` axes hold independent items.
Step with_late_zero_point(const Prepared& product, DType type, std::span<const Shape> inputs,
                          size_t batch_axes, const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
