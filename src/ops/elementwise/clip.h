// Clamping each element to a range. A NaN stays. The output may be the input's memory.
#pragma once

#include <memory>
#include <optional>

#include "kernels/dispatch.h"
#include "ops/encoding.h"
#include "ops/step.h"

namespace lowbit::ops {

struct ClipSpec {
  DType type = DType::f32;  ///< f32, f64, or an integer type of 8 to 64 bits.
  /// One element of `type` each, or none for no limit. If `min > max`, every result is `max`.
  std::optional<Tensor> min = {};
  std::optional<Tensor> max = {};
};

std::unique_ptr<Prepared> prepare_clip(const ClipSpec& spec,
                                       const kernels::Table& table = kernels::active());

/// The same with limits in real units, such as Relu's. An integer type's limits are quantized with
/// `encoding`, which the output keeps.
std::unique_ptr<Prepared> prepare_clip(const Encoding& encoding, Bounds bounds,
                                       const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
