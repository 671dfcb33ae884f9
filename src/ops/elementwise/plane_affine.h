// Channel affine where the channels are not the last axis. The output may be the input's memory.
#pragma once

#include <memory>

#include "ops/elementwise/channel_affine.h"

namespace lowbit::ops {

/// The channels are the axis that has `trailing_axes` after it. Gives the same bits as
/// `prepare_unfused_channel_affine` on the transposed input.
std::unique_ptr<Prepared> prepare_plane_affine(const ChannelConstants& constants,
                                               size_t trailing_axes, Bounds bounds,
                                               const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
