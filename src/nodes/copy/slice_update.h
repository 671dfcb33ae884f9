#pragma once

#include "nodes/checks.h"

namespace lowbit::nodes {

/// Its inputs are those of `ops::slice_update_step`.
NewOp slice_update_op();

}  // namespace lowbit::nodes
