// A scale and a shift for each index of one axis: BatchNormalization, and what passes turn
// into the like of it.
#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// Its one input is the data.
std::unique_ptr<Op> channel_affine_op(ChannelMap map);

/// The map that does both, unless f32 cannot hold its numbers.
std::optional<ChannelMap> merged(const ChannelMap& first, const ChannelMap& second);

}  // namespace lowbit::nodes
