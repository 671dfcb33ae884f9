#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// Its inputs are the data and the indices.
NewOp gather_op(int64_t axis);

}  // namespace lowbit::nodes
