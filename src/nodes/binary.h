// Elementwise arithmetic.
#pragma once

#include "nodes/import.h"
#include "ops/binary.h"

namespace lowbit::nodes {

Value* apply(Import& import, ops::BinaryFunction function, Value* a, Value* b);

/// The sum of two floats, or of two quantized values.
std::unique_ptr<ops::Prepared> prepare_add(const ops::QuantizedBinarySpec& spec);

}  // namespace lowbit::nodes
