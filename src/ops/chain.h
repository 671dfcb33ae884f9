// Steps that run one after another.
#pragma once

#include "ops/step.h"

namespace lowbit::ops {

/// A workspace that is large enough for two steps that run one after the other.
WorkspaceLayout room_for_either(WorkspaceLayout a, WorkspaceLayout b);

/// Runs `first`, which writes `type`, and then `second` with that result as its first input. The
/// first `first_inputs` inputs are for `first`, and one more, if there is one, for `second`.
Step chain_steps(const Step& first, size_t first_inputs, DType type, const Step& second);

}  // namespace lowbit::ops
