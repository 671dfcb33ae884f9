// Elementwise arithmetic on two inputs, with NumPy's broadcasting. The output may be the memory of
// an input that has as many elements as the output.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "ops/encoding.h"
#include "ops/step.h"

namespace lowbit::ops {

enum class BinaryFunction : uint8_t { add, subtract, multiply, divide };

struct BinarySpec {
  BinaryFunction function = BinaryFunction::add;
  DType type = DType::f32;  ///< Of both inputs and the output; any but boolean and packed types.
  Bounds bounds = {};       ///< f32 and f16 only. A NaN stays.
};

/// Integers wrap around, and their division truncates towards zero. The step's `run` throws if an
/// integer is divided by zero, before it writes anything.
std::unique_ptr<Prepared> prepare_binary(const BinarySpec& spec,
                                         const kernels::Table& table = kernels::active());

/// u8 and s8, in any mix.
struct QuantizedBinarySpec {
  Encoding a;
  Encoding b;
  Encoding output;
  Bounds bounds = {};
  bool subtracts = false;  ///< Makes a sum a difference, by negating the factor of `b`.
};

/// The formula is stated at `add_factor`.
std::unique_ptr<Prepared> prepare_quantized_add(const QuantizedBinarySpec& spec,
                                                const kernels::Table& table = kernels::active());

/// `clamp(y_zp + rne(float((a - a_zp) * (b - b_zp)) * m))`, where `m` is `a_scale * b_scale /
/// y_scale`, computed in f64.
std::unique_ptr<Prepared> prepare_quantized_multiply(
    const QuantizedBinarySpec& spec, const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
