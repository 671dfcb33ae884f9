// Operators that give their input's elements another shape.
#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// Its inputs are the data and the axes to add.
NewOp unsqueeze_op();
/// Its inputs are the data and the shape, in which 0 copies a size and -1 takes what is left.
NewOp reshape_op();

}  // namespace lowbit::nodes
