// Checking quantization parameters, and carrying them through views.
#pragma once

#include <cstdint>
#include <span>

#include "lowbit/quant_params.h"
#include "lowbit/tensor.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit {

/// Throws unless tensors of `type` can be quantized ones.
IntegerRange quantized_range(DType type);

/// Throws unless `type` is a quantized type that holds every zero point.
void check_zero_points(const QuantParams& params, DType type);

/// Throws unless every scale is positive, as quantizing needs.
void check_positive_scales(const QuantParams& params);

/// Throws unless there is one scale for each channel or block of `shape`.
void check_fit(const QuantParams& params, const Shape& shape);

/// The same parameters along another axis.
QuantParams on_axis(const QuantParams& params, size_t axis);

// The parameters of a view of a tensor of `shape`. Their axis must not be negative.
QuantParams slice_params(const QuantParams& params, const Shape& shape, AxisRange range);
/// For the view without `axis`, which has size 1.
QuantParams squeeze_params(const QuantParams& params, const Shape& shape, size_t axis);
QuantParams permute_params(const QuantParams& params, const Shape& shape,
                           std::span<const int> order);
QuantParams reshape_params(const QuantParams& params, const Shape& shape, const Shape& target);

/// The one definition of dequantizing that the kernels must match.
inline float dequantized(int64_t value, float scale, int64_t zero_point) {
  return static_cast<float>(value - zero_point) * scale;
}

}  // namespace lowbit
