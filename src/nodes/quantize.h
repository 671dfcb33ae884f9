// QuantizeLinear and DequantizeLinear, and reading scales and zero points.
#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// The inputs of both are the data, the scale and the optional zero point. A node that has an
/// encoding on its integer edge needs only the first. The other side is f32.
NewOp quantize_op(DType type);
NewOp dequantize_op();

/// ONNX Runtime's QLinear operators are defined as DQ, a float operator, and Q; so they are
/// imported as that. These take the scale and zero point from inputs `first + 1` and `first + 2`.
Value* dequantized_input(Import& import, size_t first);
/// Quantizes to the type of `like`, with the scale and zero point in input `scale` and the next.
Value* quantized_like(Import& import, Value* real, size_t scale, const Value* like);
/// Sets the output to that, with the type of the first input.
void quantize_output(Import& import, Value* real, size_t scale);

/// Throws unless the zero point is null or has the scale's shape, or both are one value.
void check_zero_point_shape(const Tensor& scale, const Tensor* zero_point);

/// A null scale is 1, a null zero point 0. Throws unless each has one element.
Encoding encoding_of(DType type, const Tensor* scale, const Tensor* zero_point);

/// If inputs `scale` and `scale + 1` are left out or constant, and make a valid encoding of an
/// 8-bit `type`, releases them and returns it.
std::optional<Encoding> take_encoding(Node& node, DType type, size_t scale);

}  // namespace lowbit::nodes
