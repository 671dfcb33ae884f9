// Keeps idle executions for later runs. It takes no lock, so a `fork` cannot leave one held.
#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <memory>

#include "runtime/execution.h"

namespace lowbit::runtime {

class ExecutionPool {
 public:
  /// Returns an execution to the pool, or destroys it if an exception interrupted its run.
  struct GiveBack {
    ExecutionPool* pool;
    int exceptions = std::uncaught_exceptions();
    void operator()(Execution* execution) const noexcept;
  };
  using Lease = std::unique_ptr<Execution, GiveBack>;

  ExecutionPool(const Program& program, Executor& executor)
      : program_(program), executor_(executor) {}
  ExecutionPool(const ExecutionPool&) = delete;
  ExecutionPool& operator=(const ExecutionPool&) = delete;
  ~ExecutionPool() { drop_idle(); }

  Lease lease();

  bool has_idle() const noexcept;
  void drop_idle() noexcept;

 private:
  const Program& program_;
  Executor& executor_;
  std::array<std::atomic<Execution*>, 256> idle_{};
};

}  // namespace lowbit::runtime
