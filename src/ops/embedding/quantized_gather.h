// Looking up rows of a table that stays in 4 or 8 bits.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "ops/quantize/quantized_matrix.h"
#include "ops/step.h"

namespace lowbit::ops {

/// Dequantizes the rows that the step's one input lists, as `output`: f32 or f16. The indices are
/// s32 or s64, and count from the end if negative; `run` throws if one is out of range.
std::unique_ptr<Prepared> prepare_quantized_gather(const QuantizedMatrix& matrix, DType index_type,
                                                   DType output,
                                                   const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
