// 8-bit products whose input brings its scale or its zero point in each run.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "ops/matmul/row_product.h"

namespace lowbit::ops {

/// `float(sum((x - x_zp) * (w - w_zp))) * (x_scale * w_scale)` as f32, where the sum wraps like an
/// s32 output.
struct DynamicMatMulSpec {
  DType input = DType::u8;
  std::vector<float> weight_scales;         ///< One for each output.
  std::vector<int32_t> weight_zero_points;  ///< One, or one for each output.
  Epilogue epilogue = {};
};

/// `weights` are 8-bit [outputs, depth] with any strides. The step's inputs are `x`, its one f32
/// scale and its one zero point; see ops/matmul/row_product.h.
std::unique_ptr<Prepared> prepare_dynamic_matmul(const Tensor& weights,
                                                 const DynamicMatMulSpec& spec,
                                                 const kernels::Table& table = kernels::active());

/// `float(sum((x - x_zp) * (w - w_zp))) * x_scale * w_scale + side`, with a scale for each row of
/// `x`. `side` is the float product of a few more values for each row and `side_weights`.
struct ScaledRowsMatMulSpec {
  DynamicMatMulSpec product;
  int32_t input_zero_point = 0;
  std::optional<Tensor> side_weights = {};  ///< f32 [side depth, outputs].
};

/// The step's inputs are `x`, its f32 scales and, with side weights, the f32 side values.
std::unique_ptr<Prepared> prepare_scaled_rows_matmul(
    const Tensor& weights, const ScaledRowsMatMulSpec& spec,
    const kernels::Table& table = kernels::active());

/// Runs a product with an s32 output, which was prepared for an input zero point of 0, on an input
/// of `type` and its one zero point. The first `batch_axes` axes hold independent items.
Step with_late_zero_point(const Prepared& product, DType type, std::span<const Shape> inputs,
                          size_t batch_axes, const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
