// This program replaces the global allocator, to count what is alive and to fail on request.
#pragma once

#include <cstdint>

namespace lowbit::test {

int64_t live_allocations();
int64_t allocations_so_far();

/// While it lives, `count` allocations of any thread fail, after `spared` have succeeded.
class FailingAllocations {
 public:
  FailingAllocations(int64_t spared, int64_t count);
  FailingAllocations(const FailingAllocations&) = delete;
  FailingAllocations& operator=(const FailingAllocations&) = delete;
  ~FailingAllocations();
};

}  // namespace lowbit::test
