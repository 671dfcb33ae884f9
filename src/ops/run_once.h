// Running an operator while another is prepared or bound.
#pragma once

#include "ops/step.h"

namespace lowbit::ops {

/// The result, of type `output`, for one contiguous input. It is computed on the calling thread.
Tensor run_once(const Prepared& prepared, const Tensor& input, DType output);

}  // namespace lowbit::ops
