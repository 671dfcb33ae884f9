// Several elementwise operations on f32 in one pass over memory. Each rounds as its own kernel
// does.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/binary/binary.h"
#include "kernels/output_stage/output_stage.h"
#include "kernels/unary/unary.h"

namespace lowbit::kernels {

inline constexpr size_t kMostOperations = 32;
inline constexpr size_t kMostOperands = kMostOperations + 1;

/// A program works on one value for each element, the accumulator. Its slots are the operands, and
/// after them the saved values.
struct Instruction {
  enum class Code : uint8_t {
    // These combine the accumulator with a slot,
    load,
    add,
    subtract,
    multiply,
    divide,
    minimum,
    maximum,
    prelu,
    // and these, in the same order, with `alpha`.
    load_scalar,
    add_scalar,
    subtract_scalar,
    multiply_scalar,
    divide_scalar,
    minimum_scalar,
    maximum_scalar,
    prelu_scalar,
    scale_and_shift,  ///< `x * alpha + beta`, rounded twice.
    clamp,            ///< Between `alpha` and `beta`.
    gate,             ///< `x * clamp(x * alpha + beta, low, high)`.
    save,
    /// Saves the accumulator, calls `function` on that slot, and leaves the accumulator undefined.
    call,
    finish,
  };

  Code code;
  uint8_t slot = 0;
  float alpha = 0;
  float beta = 0;
  float low = 0;
  float high = 0;
  FloatUnary* function = nullptr;
};

/// The output may be the memory of an operand of its size and stride.
struct ExpressionRows {
  const Instruction* program;
  const BinaryOperand* operands;
  size_t operand_count;
  float* output;
  size_t output_stride;
  size_t rows;
  size_t columns;
};

struct ExpressionKernels {
  void (*evaluate)(const ExpressionRows& rows);
  /// An output stage that runs its `activation` on each block, while that is in the cache.
  OutputStage::Write write_activated;
};

}  // namespace lowbit::kernels
