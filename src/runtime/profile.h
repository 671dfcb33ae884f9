// Timing the nodes of an execution that has its feeds.
#pragma once

#include "runtime/execution.h"

namespace lowbit::runtime {

/// Each node's median time over `runs`, which is at least 1.
std::vector<NodeReport> profile(Execution& execution, int runs, uint64_t seed,
                                const RunOptions& options);

}  // namespace lowbit::runtime
