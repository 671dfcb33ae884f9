// Threads that help callers with their parallel loops. Several callers may use them at once.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "base/memory.h"
#include "lowbit/executor.h"

namespace lowbit {

class Workers {
 public:
  /// Has no threads yet. Workers and counted callers together will keep at most `cpus` CPUs busy,
  /// unless one loop asks for more threads than that.
  explicit Workers(int cpus);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  /// Starts or stops threads, also while loops are running. One thread at a time may call it. If it
  /// throws, the number is as it was.
  void resize(int count);
  int size() const noexcept { return size_.load(std::memory_order_relaxed); }
  int cpus() const noexcept { return cpus_; }

  /// Counts a caller that keeps a CPU busy, in its loops of `threads` threads and between them.
  void add_caller(int threads) noexcept;
  void remove_caller(int threads) noexcept;

  /// `Executor::run`, on the calling thread and at most `threads - 1` workers.
  void run(int threads, size_t count, Executor::Task task);

  /// Makes the calling thread the worker of that number until `is_over` is set. It never sleeps.
  /// Such guests take the place of the threads that `resize` starts, so there must be none.
  void serve_as_guest(int number, const std::atomic<bool>& is_over);

 private:
  static constexpr size_t kApart = 2 * kAlignment;  // Cache lines are prefetched in pairs.
  static constexpr size_t kMaxJobs = 64;            // Further callers work alone.

  struct Share;
  struct Worker;

  /// One caller's loop.
  struct Job {
    /// The high half is the number of threads that the job may have, or 0 while it is closed. The
    /// low half counts the workers inside.
    alignas(kApart) std::atomic<uint32_t> gate{0};
    Executor::Task task{};
    Share* shares = nullptr;
    alignas(kApart) std::atomic<bool> has_caller{false};
  };

  /// A job, and its gate when it was chosen.
  struct Choice {
    Job* job = nullptr;
    uint32_t gate = 0;
  };

  template <typename GoOn>
  static bool work(const Job& job, int threads, int thread, const GoOn& go_on);

  Job* claim_job();
  int workers_allowed(int threads) const;
  Choice choose_job(int worker);
  void help(const Choice& choice, int worker, bool is_guest);
  void serve(Worker& worker);
  void sleep(Worker& worker);
  void wake(int count);
  void shrink(int count);

  std::array<Job, kMaxJobs> jobs_;
  const int cpus_;
  /// The high half counts the callers, and the low half the workers that they could use.
  std::atomic<uint64_t> callers_{0};
  std::atomic<size_t> jobs_ever_used_{1};
  std::atomic<int> size_{0};
  /// No worker below this number is asleep.
  std::atomic<int> first_sleeper_;
  /// Guards the list of workers, and their falling asleep.
  alignas(kApart) std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace lowbit
