// The executor that sessions use by default. `lowbit/executor.h` declares the public ones.
#pragma once

#include "lowbit/executor.h"

namespace lowbit {

class WorkerPool;
class Workers;

/// Runs each loop on at most `threads` threads: the caller, and workers of the process's one pool.
///
/// That pool has as many workers as its executors can use, but no more than fill the CPU's cores or
/// the largest executor. They end with the last executor, so that the library can be unloaded.
/// Threads inherit their maker's affinity, so each affinity mask has a pool of its own.
class SharedExecutor final : public Executor {
 public:
  /// While this lives, the workers leave a CPU to the calling thread.
  class Caller {
   public:
    /// Does nothing if `executor` is null.
    explicit Caller(const SharedExecutor* executor) noexcept;
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller();

   private:
    Workers* workers_ = nullptr;
    int threads_ = 0;
  };

  /// `threads` counts the caller; 0 means one for each usable core.
  explicit SharedExecutor(int threads);
  ~SharedExecutor() override;

  int threads() const noexcept override { return threads_; }
  void run(size_t count, Task task) override;

 private:
  int threads_;
  WorkerPool* pool_ = nullptr;
};

}  // namespace lowbit
