#pragma once

#include <cstddef>
#include <memory>

#include "lowbit/export.h"

namespace lowbit {

/// Where the work of an operator or a session runs. Implement it to run lowbit on your own threads.
class LOWBIT_API Executor {
 public:
  /// One piece of work, called as `task(index, thread)`.
  struct Task {
    void (*function)(const void* context, size_t index, int thread) noexcept;
    const void* context;

    void operator()(size_t index, int thread) const noexcept { function(context, index, thread); }
  };

  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// The most tasks of one `run` that can be under way at once: constant, and at least 1.
  virtual int threads() const noexcept = 0;

  /// Calls `task(index, thread)` once for each index below `count`, in any order, and returns when
  /// all have finished. `thread` is below `threads()` and differs between overlapping tasks of one
  /// `run`. Threads that share a session or an executor call this at the same time.
  virtual void run(size_t count, Task task) = 0;
};

/// The executor that does all work on the thread that calls the operator.
LOWBIT_API Executor& calling_thread() noexcept;

/// An executor with workers of its own. The calling thread works too, and calls that overlap share
/// the workers. Idle ones spin for a millisecond, then sleep. It keeps working after `fork`.
class LOWBIT_API ThreadPool final : public Executor {
 public:
  /// `threads` counts the caller; 0 means one for each core that affinity and cgroup quota allow.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool() override;

  int threads() const noexcept override { return threads_; }
  void run(size_t count, Task task) override;

 private:
  struct State;

  int threads_;
  std::unique_ptr<State> state_;
};

}  // namespace lowbit
