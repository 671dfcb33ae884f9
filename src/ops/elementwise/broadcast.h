// The loops of an elementwise operator with two or three inputs, with NumPy's broadcasting.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/binary/binary.h"
#include "ops/step.h"

namespace lowbit::ops {

using BinaryRowsFunction = std::function<void(const kernels::BinaryRows&)>;

/// The address of an operand's element of `size` bytes.
inline const std::byte* operand_address(kernels::BinaryOperand operand, size_t row, size_t column,
                                        size_t size) {
  return static_cast<const std::byte*>(operand.data) +
         (row * operand.row_stride + (operand.repeats ? 0 : column)) * size;
}

struct BroadcastSpec {
  std::string kernel;
  BinaryRowsFunction rows;
  /// The last two inputs are the rows' `a` and `b`, and one before them is their `condition`.
  std::vector<DType> inputs;
  DType output;
  /// Makes the step throw if `b` holds a zero, before it writes anything.
  bool divides_integers = false;
};

/// The strides of a row-major `shape` that is broadcast to `rank` axes: 0 where it repeats.
Strides broadcast_strides(const Shape& shape, size_t rank);

/// Throws for the packed types.
std::unique_ptr<Prepared> prepare_broadcast(BroadcastSpec spec);

}  // namespace lowbit::ops
