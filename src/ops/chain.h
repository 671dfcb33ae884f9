// Steps that run one after another.
#pragma once

#include "ops/step.h"

namespace lowbit::ops {

/// The workspace that steps with these two can use in turn.
WorkspaceLayout room_for_either(WorkspaceLayout a, WorkspaceLayout b);

/// Runs `first`, which writes `type`, and then `second` with that result as its first input. The
/// first `first_inputs` inputs are for `first`, and one more, if there is one, for `second`.
Step chain_steps(const Step& first, size_t first_inputs, DType type, const Step& second);

}  // namespace lowbit::ops
