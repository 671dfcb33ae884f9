// The loops of an elementwise operator with two inputs.
#pragma once

#include <functional>
#include <span>

#include "kernels/binary/binary.h"
#include "ops/step.h"

namespace lowbit::ops {

using BinaryRowsFunction = std::function<void(const kernels::BinaryRows&)>;

/// A step, still without its kernel's name, that broadcasts two inputs and hands `function` their
/// rows. The elements of both, and of the output, have `element_bytes` bytes.
Step broadcast_step(std::span<const Shape> inputs, size_t element_bytes,
                    BinaryRowsFunction function);

}  // namespace lowbit::ops
