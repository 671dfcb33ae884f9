#pragma once

#include "nodes/checks.h"
#include "ops/image/detections.h"

namespace lowbit::nodes {

/// Its inputs and outputs are those of `ops::detections_step`.
NewOp detections_op(const ops::DetectionSpec& spec);

}  // namespace lowbit::nodes
