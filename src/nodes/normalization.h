#pragma once

#include "nodes/import.h"
#include "ops/reduce/normalization.h"

namespace lowbit::nodes {

/// The spec's type is taken from the input. Passes fuse a scale and a shift that follow.
NewOp normalization_op(ops::NormalizationSpec spec);

/// `normalized * scale + shift`; the shift may be null.
Value* scale_and_shift(Import& import, Value* normalized, Value* scale, Value* shift);

}  // namespace lowbit::nodes
