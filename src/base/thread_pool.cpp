// Who owns the workers, how many there are, and what becomes of them at a `fork`.
#include "base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <new>
#include <vector>

#include "base/cpu_count.h"
#include "base/error.h"
#include "base/guest_threads.h"
#include "base/workers.h"

namespace lowbit {
namespace {

constexpr int kMaxThreads = 1024;

int checked_thread_count(int threads) {
  require(threads >= 0 && threads <= kMaxThreads, "the thread count is ", threads,
          ", but must be from 1 to ", kMaxThreads, ", or 0 for one on each core");
  return threads == 0 ? std::min(usable_core_count(), kMaxThreads) : threads;
}

// Other threads and destructors may use it while the process exits.
template <typename T>
T& never_destroyed() {
  alignas(T) static std::byte storage[sizeof(T)];
  static T* const object = new (storage) T;
  return *object;
}

class CallingThread final : public Executor {
 public:
  int threads() const noexcept override { return 1; }
  void run(size_t count, Task task) override {
    for (size_t index = 0; index < count; ++index) task(index, 0);
  }
};

// Grows by one in each forked child, where the parent's workers do not exist.
std::atomic<unsigned> fork_generation{0};

// Guards the making, resizing and ending of pools. `fork` waits for it, so a child finds it free.
std::mutex& pools_mutex() {
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] { never_destroyed<std::mutex>().lock(); }, [] { never_destroyed<std::mutex>().unlock(); },
      [] {
        ++fork_generation;
        never_destroyed<std::mutex>().unlock();
      });
  return never_destroyed<std::mutex>();
}

}  // namespace

/// Workers for some executors. `add` and `remove` need `pools_mutex`.
class WorkerPool {
 public:
  explicit WorkerPool(std::vector<int> affinity = {}) : affinity_(std::move(affinity)) {}
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool() { delete started(); }

  const std::vector<int>& affinity() const { return affinity_; }
  bool is_unused() const { return thread_counts_.empty(); }

  /// Null until an executor has needed workers in this process. Those of a parent cannot be joined
  /// in its child, nor their lock trusted, so they are left as they are.
  Workers* started() const noexcept {
    const bool is_ours = generation_.load(std::memory_order_acquire) == fork_generation;
    return is_ours ? workers_ : nullptr;
  }

  void add(int threads) {
    thread_counts_.push_back(threads);
    try {
      if (threads > 1) start();
    } catch (...) {
      thread_counts_.pop_back();
      throw;
    }
  }

  void remove(int threads) {
    thread_counts_.erase(std::find(thread_counts_.begin(), thread_counts_.end(), threads));
    if (Workers* workers = started()) workers->resize(std::min(workers->size(), needed(*workers)));
  }

  void run(int threads, size_t count, Executor::Task task) {
    if (count <= 1 || threads == 1) {
      calling_thread().run(count, task);
      return;
    }
    if (Workers* guests = GuestThreads::of_this_thread()) {
      guests->run(threads, count, task);
      return;
    }
    if (started() == nullptr) {
      const std::lock_guard lock(pools_mutex());
      start();
    }
    workers_->run(threads, count, task);
  }

 private:
  int needed(const Workers& workers) const {
    int wanted = 0;
    int most_threads = workers.cpus();
    for (const int threads : thread_counts_) {
      wanted += threads - 1;
      most_threads = std::max(most_threads, threads);
    }
    return std::min(wanted, most_threads - 1);
  }

  void start() {
    if (Workers* workers = started()) {
      workers->resize(needed(*workers));
      return;
    }
    auto workers = std::make_unique<Workers>(usable_core_count());
    workers->resize(needed(*workers));
    workers_ = workers.release();
    generation_.store(fork_generation, std::memory_order_release);
  }

  std::vector<int> affinity_;
  std::vector<int> thread_counts_;  // Of the executors.
  Workers* workers_ = nullptr;
  std::atomic<unsigned> generation_{~0U};  // Of the process that started the workers.
};

struct ThreadPool::State {
  WorkerPool pool;
};

ThreadPool::ThreadPool(int threads)
    : threads_(checked_thread_count(threads)), state_(std::make_unique<State>()) {
  const std::lock_guard lock(pools_mutex());
  state_->pool.add(threads_);
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(size_t count, Task task) { state_->pool.run(threads_, count, task); }

SharedExecutor::SharedExecutor(int threads) : threads_(checked_thread_count(threads)) {
  const std::vector<int> affinity = allowed_cpus();
  const std::lock_guard lock(pools_mutex());
  auto& pools = never_destroyed<std::list<WorkerPool>>();
  for (WorkerPool& pool : pools) {
    if (pool.affinity() != affinity) continue;
    pool.add(threads_);
    pool_ = &pool;
    return;
  }
  std::list<WorkerPool> made;  // Joins the others only once nothing can fail.
  pool_ = &made.emplace_back(affinity);
  pool_->add(threads_);
  pools.splice(pools.end(), made);
}

SharedExecutor::~SharedExecutor() {
  const std::lock_guard lock(pools_mutex());
  pool_->remove(threads_);
  never_destroyed<std::list<WorkerPool>>().remove_if(
      [](const WorkerPool& pool) { return pool.is_unused(); });
}

void SharedExecutor::run(size_t count, Task task) { pool_->run(threads_, count, task); }

SharedExecutor::Caller::Caller(const SharedExecutor* executor) noexcept {
  if (executor == nullptr) return;
  workers_ = executor->pool_->started();
  threads_ = executor->threads_;
  if (workers_ != nullptr) workers_->add_caller(threads_);
}

SharedExecutor::Caller::~Caller() {
  if (workers_ != nullptr) workers_->remove_caller(threads_);
}

Executor& calling_thread() noexcept { return never_destroyed<CallingThread>(); }

}  // namespace lowbit
