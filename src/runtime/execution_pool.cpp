#include "runtime/execution_pool.h"

#include <algorithm>

namespace lowbit::runtime {

void ExecutionPool::GiveBack::operator()(Execution* execution) const noexcept {
  if (std::uncaught_exceptions() == exceptions) {
    execution->release();
    for (std::atomic<Execution*>& place : pool->idle_) {
      Execution* empty = nullptr;
      if (place.compare_exchange_strong(empty, execution)) return;
    }
  }
  delete execution;
}

ExecutionPool::Lease ExecutionPool::lease() {
  for (std::atomic<Execution*>& place : idle_) {
    if (place.load(std::memory_order_relaxed) == nullptr) continue;
    if (Execution* execution = place.exchange(nullptr)) return {execution, {this}};
  }
  return {new Execution(program_, executor_), {this}};
}

bool ExecutionPool::has_idle() const noexcept {
  return std::any_of(idle_.begin(), idle_.end(), [](const std::atomic<Execution*>& place) {
    return place.load(std::memory_order_relaxed) != nullptr;
  });
}

void ExecutionPool::drop_idle() noexcept {
  for (std::atomic<Execution*>& place : idle_) delete place.exchange(nullptr);
}

}  // namespace lowbit::runtime
