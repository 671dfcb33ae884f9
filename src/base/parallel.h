// How the library hands work to an executor.
#pragma once

#include <algorithm>
#include <cstddef>

#include "base/arithmetic.h"
#include "base/float_mode.h"
#include "lowbit/executor.h"

namespace lowbit {

/// Calls `body(index, thread)` for each index below `count`, in the default floating-point mode.
/// `body` must not throw.
template <typename Body>
void parallel_for(Executor& executor, size_t count, const Body& body) {
  if (count <= 1 || executor.threads() == 1) {
    const DefaultFloatMode mode;
    for (size_t index = 0; index < count; ++index) body(index, 0);
    return;
  }
  const auto call = [](const void* context, size_t index, int thread) noexcept {
    const DefaultFloatMode mode;
    (*static_cast<const Body*>(context))(index, thread);
  };
  executor.run(count, {call, &body});
}

/// Calls `body(begin, end, thread)` on ranges that cover `[0, count)`. Each begins at a multiple of
/// `grain`, which should be the least work that repays waking a thread (a few microseconds).
template <typename Body>
void parallel_ranges(Executor& executor, size_t count, size_t grain, const Body& body) {
  if (count == 0) return;
  // A few ranges a thread, so that a delayed thread's share can be taken over.
  constexpr size_t kRangesPerThread = 4;
  const auto threads = static_cast<size_t>(executor.threads());
  const size_t most_ranges = threads == 1 ? 1 : threads * kRangesPerThread;
  const size_t length = round_up(ceil_div(count, most_ranges), std::max<size_t>(grain, 1));
  parallel_for(executor, ceil_div(count, length), [&](size_t index, int thread) {
    body(index * length, std::min(count, (index + 1) * length), thread);
  });
}

}  // namespace lowbit
