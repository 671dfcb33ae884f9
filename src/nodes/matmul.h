#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// ONNX's MatMul.
Value* matmul(Import& import, Value* a, Value* b);

}  // namespace lowbit::nodes
