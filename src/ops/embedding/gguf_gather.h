// Looking up rows of a table that is packed for products, so that tied weights are held once.
#pragma once

#include <memory>

#include "ops/quantize/gguf_matrix.h"

namespace lowbit::ops {

/// Dequantizes the rows that the step's one input lists, to f32. The indices are s32 or s64, and
/// count from the end if negative; `run` throws if one is out of range.
std::unique_ptr<Prepared> prepare_gguf_gather(const GgufMatrix& table, DType index_type);

}  // namespace lowbit::ops
