#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// Adds no node if `value` has that type already.
Value* cast(Import& import, Value* value, DType type);

}  // namespace lowbit::nodes
