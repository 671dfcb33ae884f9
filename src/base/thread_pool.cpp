// Each thread owns a contiguous share of the task indices and takes them from an atomic counter;
// when its share is done it helps with the others'. So consecutive layers tend to find their rows
// in the cache of the core that wrote them, and a thread that is late delays nobody: the caller
// waits only for workers that have actually entered the job.
//
// The gate orders all other memory. The caller writes a job only while the gate is closed and
// empty, and then opens it; a worker reads the job only after it has counted itself in, and counts
// itself out after its last task. No wake-up is lost, because the caller writes the gate before it
// reads `sleepers_`, a worker does the opposite, and both are sequentially consistent.
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>
#include <vector>

#include "base/cpu_features.h"
#include "base/error.h"
#include "base/memory.h"
#include "lowbit/executor.h"

namespace lowbit {
namespace {

constexpr int kMaxThreads = 1024;
constexpr std::chrono::microseconds kSpinTime{1000};

void run_alone(size_t count, Executor::Task task) {
  for (size_t index = 0; index < count; ++index) task(index, 0);
}

class CallingThread final : public Executor {
 public:
  int threads() const noexcept override { return 1; }
  void run(size_t count, Task task) override { run_alone(count, task); }
};

// Polls for some microseconds, then offers the core to others in case it is oversubscribed.
template <typename Condition>
bool spin_until(const Condition& condition) {
  for (int i = 0; i < 512; ++i) {
    if (condition()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
  }
  std::this_thread::yield();
  return false;
}

// Grows by one in each forked child, where the parent's workers do not exist.
unsigned fork_generation() {
  static std::atomic<unsigned> generation{0};
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace

class Workers {
 public:
  explicit Workers(int threads) : shares_(static_cast<size_t>(threads)) {
    workers_.reserve(shares_.size());
    try {
      for (int thread = 1; thread < threads; ++thread) {
        workers_.emplace_back([this, thread] { serve(thread); });
      }
    } catch (const std::system_error& error) {
      stop();
      fail(ErrorCode::limit_exceeded, "could not start ", threads, " threads: ", error.what());
    } catch (...) {
      stop();  // Destroying a thread that was not joined would abort.
      throw;
    }
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  void run(size_t count, Executor::Task task) {
    task_ = task;
    const size_t threads = shares_.size();
    for (size_t thread = 0; thread < threads; ++thread) {
      shares_[thread].next.store(count * thread / threads, std::memory_order_relaxed);
      shares_[thread].end = count * (thread + 1) / threads;
    }
    gate_.fetch_add(kNextJob + kOpen);
    if (sleepers_.load() > 0) wake_all();
    work(0);
    gate_.fetch_sub(kOpen);
    while (!spin_until([this] { return gate_.load() % kOpen == 0; })) {
    }
  }

 private:
  // The gate holds, from the top: the job's number, whether it may be entered, the workers inside.
  static constexpr uint64_t kOpen = uint64_t{1} << 16;
  static constexpr uint64_t kNextJob = kOpen << 1;

  struct alignas(2 * kAlignment) Share {  // Neighbouring lines are prefetched in pairs.
    std::atomic<size_t> next{0};
    size_t end = 0;
  };

  void work(int thread) {
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(static_cast<size_t>(thread) + i) % shares_.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const size_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) task_(index, thread);
      }
    }
  }

  void serve(int thread) {
    for (uint64_t last_job = 0; wait_for_job_after(last_job);) {
      uint64_t gate = gate_.load();
      while ((gate & kOpen) != 0 && !gate_.compare_exchange_weak(gate, gate + 1)) {
      }
      last_job = gate / kNextJob;
      if ((gate & kOpen) != 0) {
        work(thread);
        gate_.fetch_sub(1);
      }
    }
  }

  // Returns false when the pool is stopping.
  bool wait_for_job_after(uint64_t last_job) {
    const auto called = [&] { return gate_.load() / kNextJob != last_job || stopping_.load(); };
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spin_until(called)) {
      if (std::chrono::steady_clock::now() < deadline) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, called);
      --sleepers_;
    }
    return !stopping_.load();
  }

  void wake_all() {
    // Taking the lock waits out a worker that has counted itself but is not yet asleep.
    { const std::lock_guard lock(mutex_); }
    wake_.notify_all();
  }

  void stop() {
    stopping_ = true;
    wake_all();
    for (std::thread& worker : workers_) worker.join();
  }

  std::atomic<uint64_t> gate_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<int> sleepers_{0};
  Executor::Task task_{};
  std::vector<Share> shares_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

struct ThreadPool::State {
  static constexpr unsigned kFree = ~0U;

  // The parent's threads cannot be joined in a child, nor their lock trusted: let them go.
  void abandon_workers_if_forked() {
    if (generation == fork_generation()) return;
    [[maybe_unused]] const Workers* abandoned = workers.release();
    generation = fork_generation();
  }

  // The fork generation of the call that is using the workers, so that a child sees through a claim
  // that one of its parent's threads held.
  std::atomic<unsigned> claim{kFree};
  unsigned generation = fork_generation();
  std::unique_ptr<Workers> workers;
};

ThreadPool::ThreadPool(int threads)
    : threads_(threads == 0 ? usable_cpu_count() : threads), state_(std::make_unique<State>()) {
  require(threads >= 0 && threads <= kMaxThreads, "the thread count is ", threads,
          ", but must be from 1 to ", kMaxThreads, ", or 0 for every CPU");
  state_->workers = std::make_unique<Workers>(threads_);
}

ThreadPool::~ThreadPool() { state_->abandon_workers_if_forked(); }

void ThreadPool::run(size_t count, Task task) {
  const unsigned generation = fork_generation();
  if (count <= 1 || threads_ == 1 || state_->claim.exchange(generation) == generation) {
    run_alone(count, task);
    return;
  }
  const auto release = [](State* state) { state->claim.store(State::kFree); };
  const std::unique_ptr<State, decltype(release)> claimed(state_.get(), release);
  claimed->abandon_workers_if_forked();
  if (!claimed->workers) claimed->workers = std::make_unique<Workers>(threads_);
  claimed->workers->run(count, task);
}

Executor& calling_thread() noexcept {
  // Never destroyed, since other threads and destructors may use it while the process exits.
  alignas(CallingThread) static std::byte storage[sizeof(CallingThread)];
  static Executor* const executor = new (storage) CallingThread;
  return *executor;
}

}  // namespace lowbit
