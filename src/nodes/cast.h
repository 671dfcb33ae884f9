#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

NewOp cast_op(DType type);

/// Adds no node if `value` has that type already.
Value* cast(Import& import, Value* value, DType type);

}  // namespace lowbit::nodes
