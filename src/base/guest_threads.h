// Threads that another library lends for one call, such as PyTorch's OpenMP team.
//
// Two pools whose idle workers spin take the cores from each other when their calls alternate. With
// guests, lowbit's own workers stay asleep.
#pragma once

#include <atomic>
#include <functional>

#include "base/workers.h"

namespace lowbit {

class GuestThreads {
 public:
  /// Calls `body`. The loops that it gives to a `ThreadPool` or a `SharedExecutor` go to the guests
  /// in place of that executor's workers, and keep its limit on threads. Call it once.
  void host(const std::function<void()>& body);

  /// Helps with those loops until `host` has ended. The guests are numbered from 0, and may come
  /// at any time or never.
  void serve(int number) { workers_.serve_as_guest(number, is_over_); }

  /// Null unless the calling thread is in `host`.
  static Workers* of_this_thread() noexcept;

 private:
  Workers workers_{/*cpus=*/1};  // Each loop's own limit decides how many may help.
  std::atomic<bool> is_over_{false};
};

}  // namespace lowbit
