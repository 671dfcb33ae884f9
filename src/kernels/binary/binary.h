// Elementwise functions of two inputs.
#pragma once

#include <cstddef>
#include <cstdint>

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
  BinaryOperand condition;  ///< Booleans, for `Select` alone.
};

/// Gives `clamp(function(a, b), low, high)` for f32.
using FloatBinary = void(const BinaryRows& rows, float low, float high);

/// How `a` may compare with `b` for the result to be true.
struct Outcomes {
  bool less;
  bool equal;
  bool unordered;
};

using Compare = void(const BinaryRows& rows, Outcomes accepted);

/// Gives `condition ? a : b`, for elements of four bytes.
using Select = void(const BinaryRows& rows);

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

struct FactorParams {
  uint8_t flip;        ///< Maps the elements onto u8, by exclusive or.
  int32_t zero_point;  ///< After that.
};

struct QuantizedMultiplyParams {
  FactorParams a;
  FactorParams b;
  float scale;
  ByteRange output;
};

/// Encodes `float((a - zero_point) * (b - zero_point)) * scale`.
using QuantizedMultiply = void(const BinaryRows& rows, const QuantizedMultiplyParams& params);

struct BinaryKernels {
  FloatBinary* add;
  FloatBinary* subtract;
  FloatBinary* multiply;
  FloatBinary* divide;
  FloatBinary* minimum;  ///< NaN if either is; -0 is below +0.
  FloatBinary* maximum;
  FloatBinary* prelu;  ///< `a < 0 ? a * b : a`
  FloatBinary* power;
  Compare* compare;
  Select* select_words;
  QuantizedMultiply* quantized_multiply;
  /// Indexed by whether `a` is signed, then by whether `b` is.
  QuantizedAdd* quantized_add[2][2];
};

}  // namespace lowbit::kernels
