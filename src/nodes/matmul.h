#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// ONNX's MatMul.
Value* matmul(Import& import, Value* a, Value* b);
/// ONNX's MatMulInteger. The zero points may be null.
Value* integer_matmul(Import& import, Value* a, Value* b, Value* a_zero_point, Value* b_zero_point);

}  // namespace lowbit::nodes
