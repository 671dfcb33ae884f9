// Elementwise functions of two inputs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/by_type.h"
#include "kernels/byte_range.h"

namespace lowbit::kernels {

struct BinaryOperand {
  const void* data;
  size_t row_stride;  ///< In elements.
  bool repeats;       ///< Whether a row is one element, repeated.
};

/// The output's rows have no gaps, and may be those of an operand.
struct BinaryRows {
  BinaryOperand a;
  BinaryOperand b;
  void* output;
  size_t rows;
  size_t columns;
};

/// Gives `clamp(function(a, b), low, high)`, computed in f32.
using FloatBinary = void(const BinaryRows& rows, float low, float high);

struct AddendParams {
  int32_t zero_point;
  float factor;
};

struct QuantizedAddParams {
  AddendParams a;
  AddendParams b;
  ByteRange output;
};

/// Encodes `float(a - zero_point) * factor` plus the same of `b`, with no fused multiply-add.
using QuantizedAdd = void(const BinaryRows& rows, const QuantizedAddParams& params);

struct BinaryKernels {
  ByFloatType<FloatBinary> add;
  ByFloatType<FloatBinary> subtract;
  ByFloatType<FloatBinary> multiply;
  ByFloatType<FloatBinary> divide;
  /// Indexed by whether `a` is signed, then by whether `b` is.
  QuantizedAdd* quantized_add[2][2];
};

}  // namespace lowbit::kernels
