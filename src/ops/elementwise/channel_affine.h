// A scale and a bias for each index of the last axis. The output may be the input's memory.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "lowbit/channel_affine.h"
#include "ops/channel_constants.h"
#include "ops/encoding.h"
#include "ops/step.h"

namespace lowbit::ops {

/// As `lowbit::ChannelAffine`.
std::unique_ptr<Prepared> prepare_channel_affine(const Tensor& scale, const Tensor& bias,
                                                 const ChannelAffineOptions& options,
                                                 const kernels::Table& table = kernels::active());

/// As `lowbit::ChannelAffine::run`, for what `prepare_channel_affine` gave.
void run_strided_affine(const Prepared& prepared, const Tensor& input, const Tensor& output,
                        Executor& executor);

/// For f32. Rounds after each operation, so it gives the same bits as an Add, a Mul and an Add.
std::unique_ptr<Prepared> prepare_unfused_channel_affine(
    const ChannelConstants& constants, Bounds bounds,
    const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
