// Quantize, dequantize and requantize, per tensor, per axis or per block.
//
// Integers are u8, s8, u16, s16, s32, or of 4 or 2 bits; reals are f32, f16 or bf16. Every step has
// one input and an output of the same shape, which must not overlap. A negative axis counts from
// the end, and `reshape` checks the number of parameters against the shape.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "lowbit/quant_params.h"
#include "ops/step.h"

namespace lowbit::ops {

/// How a real number is scaled before rounding. The two differ next to ties.
enum class Scaling {
  divide,      ///< `x / scale`, as ONNX's QuantizeLinear.
  reciprocal,  ///< `x * (1 / scale)`, as the tensor API.
};

/// `clamp(zero_point + rne(scaled x))`; NaN gives the zero point. Scales must not be zero, and for
/// the tensor API must be positive.
struct QuantizeSpec {
  DType input = DType::f32;
  DType output = DType::u8;
  QuantParams params;
  Scaling scaling = Scaling::divide;
};

std::unique_ptr<Prepared> prepare_quantize(const QuantizeSpec& spec,
                                           const kernels::Table& table = kernels::active());

/// `float(q - zero_point) * scale`. Scales may be zero or negative.
struct DequantizeSpec {
  DType input = DType::u8;
  DType output = DType::f32;
  QuantParams params;
};

std::unique_ptr<Prepared> prepare_dequantize(const DequantizeSpec& spec,
                                             const kernels::Table& table = kernels::active());

/// Dequantizes to f32 and quantizes again, in one pass over memory.
struct RequantizeSpec {
  DType input = DType::u8;
  DType output = DType::u8;
  QuantParams input_params;
  QuantParams output_params;
  Scaling scaling = Scaling::divide;
};

std::unique_ptr<Prepared> prepare_requantize(const RequantizeSpec& spec,
                                             const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
