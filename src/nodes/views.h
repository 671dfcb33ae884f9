// Operators that give their input's elements another shape.
#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// Its inputs are the data and the axes to add.
NewOp unsqueeze_op();

}  // namespace lowbit::nodes
