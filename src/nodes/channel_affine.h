// A scale and a shift for each index of one axis: BatchNormalization, and what passes turn
// into the like of it.
#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// Its one input is the data.
std::unique_ptr<Op> channel_affine_op(ChannelMap map);

}  // namespace lowbit::nodes
