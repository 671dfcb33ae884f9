// Pooling over one to three spatial axes of [batch, spatial..., channels]. The output must not
// overlap the input. Global pooling is a reduction: see ops/reduce/reduction.h.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "ops/conv/window.h"
#include "ops/encoding.h"
#include "ops/step.h"

namespace lowbit::ops {

struct MaxPoolSpec {
  Window window;
  DType type = DType::f32;  ///< f32, u8 or s8. The output keeps the input's parameters.
};

/// A window with a NaN gives NaN. Padding never wins: a window that covers nothing else gives
/// -infinity, or the least integer.
std::unique_ptr<Prepared> prepare_max_pool(const MaxPoolSpec& spec,
                                           const kernels::Table& table = kernels::active());

struct AveragePoolSpec {
  Window window;
  Encoding input;   ///< f32, u8 or s8.
  Encoding output;  ///< Of the input's float type, or 8-bit if the input is.
  /// Whether padding counts in the divisor. What `ceil_mode` adds beyond the padding never does.
  bool count_include_pad = false;
};

/// A window that covers only padding gives zero.
std::unique_ptr<Prepared> prepare_average_pool(const AveragePoolSpec& spec,
                                               const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
