#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

NewOp softmax_op(int64_t axis, bool takes_log = false);

}  // namespace lowbit::nodes
