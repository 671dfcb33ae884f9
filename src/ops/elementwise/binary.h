// Elementwise functions of two inputs, with NumPy's broadcasting. The output may be the memory of
// an input that has as many elements as the output.
#pragma once

#include <memory>
#include <optional>

#include "kernels/dispatch.h"
#include "ops/encoding.h"
#include "ops/step.h"

namespace lowbit::ops {

enum class BinaryFunction : uint8_t {
  // Arithmetic.
  add,
  subtract,
  multiply,
  divide,
  // The others that give the type of the first input.
  minimum,  ///< NaN if either is; -0 is below +0.
  maximum,
  prelu,
  power,
  remainder,    ///< With the sign of the dividend.
  modulo,       ///< With the sign of the divisor.
  bitwise_and,  ///< This and the next four take no floats.
  bitwise_or,
  bitwise_xor,
  shift_left,
  shift_right,
  // Comparisons, which give booleans.
  equal,
  less,
  less_or_equal,
  unordered,  ///< Either is NaN.
};

constexpr bool is_arithmetic(BinaryFunction function) { return function <= BinaryFunction::divide; }
constexpr bool is_comparison(BinaryFunction function) { return function >= BinaryFunction::equal; }

struct BinarySpec {
  BinaryFunction function = BinaryFunction::add;
  DType type = DType::f32;                ///< Of the inputs; not a packed type.
  Bounds bounds = {};                     ///< For arithmetic on f32 only. A NaN stays.
  std::optional<DType> second_type = {};  ///< A power's exponent may have a type of its own.
};

/// Integers wrap around, and their division truncates towards zero. The step's `run` throws if an
/// integer is divided by zero, before it writes anything.
std::unique_ptr<Prepared> prepare_binary(const BinarySpec& spec,
                                         const kernels::Table& table = kernels::active());

/// The inputs are booleans, the elements for true, and those for false.
std::unique_ptr<Prepared> prepare_select(DType type,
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
