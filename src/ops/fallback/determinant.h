#pragma once

#include "ops/step.h"

namespace lowbit::ops {

/// Of the square matrices in the last two axes, of f32 or f64. It eliminates in f64, and takes the
/// largest pivot of each column.
Step determinant_step(DType type, const Shape& input);

}  // namespace lowbit::ops
