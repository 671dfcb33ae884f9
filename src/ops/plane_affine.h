// Channel affine where the channels are not the last axis. The output may be the input's memory.
#pragma once

#include <memory>
#include <span>

#include "ops/channel_affine.h"

namespace lowbit::ops {

/// The channels are the axis that has `trailing_axes` after it. Gives the same bits as
/// `prepare_channel_affine` on the transposed input.
std::unique_ptr<Prepared> prepare_plane_affine(std::span<const float> scale,
                                               std::span<const float> bias, size_t trailing_axes,
                                               const ChannelAffineOptions& options,
                                               const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
