// Overwriting a part of a tensor, at a place that is known only in the run.
#pragma once

#include "ops/step.h"

namespace lowbit::ops {

/// The inputs are the data, which may be the output's memory, the update, and an s64 start for each
/// axis. A start is moved as far as it takes for the update to fit.
Step slice_update_step(DType type, const Shape& data, const Shape& update, const Shape& starts);

}  // namespace lowbit::ops
