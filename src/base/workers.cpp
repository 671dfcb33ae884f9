// A caller publishes its loop as a job and starts on it at once, and workers join it. Each thread
// owns a contiguous share of the task indices and takes them from an atomic counter; when its share
// is done it helps with the others'. So consecutive layers tend to find their rows in the cache of
// the core that wrote them, and a worker that is late delays nobody: the caller waits only for
// those that have entered the job.
//
// Workers are numbered, and only as many of the lowest may work as there are CPUs without a caller.
// The others sleep. A worker enters the open job that has the fewest, and looks again after each
// task, so a long job does not keep workers from a caller that came later.
//
// A job's gate orders all its other memory. The caller writes the job only while the gate is closed
// and empty, and then opens it; a worker reads the job only after it has counted itself in, and
// counts itself out after its last task. No wake-up is lost, because the caller writes the gate
// before it reads `first_sleeper_`, a worker does the opposite, and both are sequentially
// consistent.
#include "base/workers.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <limits>
#include <new>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace lowbit {
namespace {

constexpr std::chrono::microseconds kSpinTime{1000};
constexpr int kNoSleeper = std::numeric_limits<int>::max();

constexpr uint32_t kInsideMask = 0xFFFF;
uint32_t open_gate(int threads) { return static_cast<uint32_t>(threads) << 16; }
int thread_limit(uint32_t gate) { return static_cast<int>(gate >> 16); }
int workers_inside(uint32_t gate) { return static_cast<int>(gate & kInsideMask); }

uint64_t one_caller(int threads) { return uint64_t{1} << 32 | static_cast<uint64_t>(threads - 1); }
int caller_count(uint64_t callers) { return static_cast<int>(callers >> 32); }
int workers_wanted(uint64_t callers) { return static_cast<int>(callers & 0xFFFFFFFF); }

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

}  // namespace

struct Workers::Share {
  alignas(kApart) std::atomic<size_t> next;
  size_t end;
  /// Whether a worker is using this share's number as its `thread`.
  std::atomic<bool> is_taken{false};
};

struct Workers::Worker {
  int number = 0;
  bool is_asleep = false;
  std::condition_variable woken;
  std::thread thread;
};

Workers::Workers(int cpus) : cpus_(cpus), first_sleeper_(kNoSleeper) {}

Workers::~Workers() { shrink(0); }

void Workers::add_caller(int threads) noexcept {
  callers_.fetch_add(one_caller(threads), std::memory_order_relaxed);
}

void Workers::remove_caller(int threads) noexcept {
  callers_.fetch_sub(one_caller(threads), std::memory_order_relaxed);
}

int Workers::workers_allowed(int threads) const {
  // The job's own caller may not have been counted.
  const uint64_t callers = callers_.load(std::memory_order_relaxed);
  const int free_cpus = std::max(cpus_, threads) - std::max(caller_count(callers), 1);
  return std::min(free_cpus, std::max(workers_wanted(callers), threads - 1));
}

// Runs tasks until none is left, or until `go_on()` is false after one. Returns whether none is
// left.
template <typename GoOn>
bool Workers::work(const Job& job, int threads, int thread, const GoOn& go_on) {
  const Executor::Task task = job.task;
  Share* const shares = job.shares;
  for (int i = thread; i < thread + threads; ++i) {
    Share& share = shares[i < threads ? i : i - threads];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const size_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index >= share.end) break;
      task(index, thread);
      if (!go_on()) return false;
    }
  }
  return true;
}

Workers::Job* Workers::claim_job() {
  for (size_t i = 0; i < kMaxJobs; ++i) {
    std::atomic<bool>& has_caller = jobs_[i].has_caller;
    if (has_caller.load(std::memory_order_relaxed) || has_caller.exchange(true)) continue;
    for (size_t used = jobs_ever_used_; used <= i;) {
      if (jobs_ever_used_.compare_exchange_weak(used, i + 1)) break;
    }
    return &jobs_[i];
  }
  return nullptr;
}

void Workers::run(int threads, size_t count, Executor::Task task) {
  Job* const job = claim_job();
  if (job == nullptr) {
    calling_thread().run(count, task);
    return;
  }
  // On the stack, so that a run allocates nothing however many threads and callers there are.
  const auto parts = static_cast<size_t>(threads);
  auto* const shares =
      static_cast<Share*>(__builtin_alloca_with_align(parts * sizeof(Share), 8 * alignof(Share)));
  for (size_t i = 0; i < parts; ++i) {
    new (shares + i) Share{.next = count * i / parts, .end = count * (i + 1) / parts};
  }
  job->task = task;
  job->shares = shares;
  job->gate.store(open_gate(threads));

  // Also after each task, since another caller may have finished and left its CPU free.
  const auto wake_allowed = [&] {
    const int first = first_sleeper_.load();
    if (first != kNoSleeper && first < workers_allowed(threads)) wake(workers_allowed(threads));
    return true;
  };
  wake_allowed();
  work(*job, threads, 0, wake_allowed);

  job->gate.fetch_and(kInsideMask);
  while (!spin_until([&] { return job->gate.load() == 0; })) {
  }
  job->has_caller.store(false, std::memory_order_release);
}

Workers::Choice Workers::choose_job(int worker) {
  Choice best;
  const size_t used = jobs_ever_used_;
  for (size_t i = 0; i < used; ++i) {
    const uint32_t gate = jobs_[i].gate.load();
    const bool has_room = workers_inside(gate) + 1 < thread_limit(gate);
    if (!has_room || worker >= workers_allowed(thread_limit(gate))) continue;
    if (best.job == nullptr || workers_inside(gate) < workers_inside(best.gate)) {
      best = {&jobs_[i], gate};
    }
  }
  return best;
}

void Workers::help(const Choice& choice, int worker, bool is_guest) {
  Job& job = *choice.job;
  if (uint32_t seen = choice.gate; !job.gate.compare_exchange_strong(seen, seen + 1)) return;

  // The gate lets in no more workers than there are free shares. With a single caller, a worker
  // gets the same one in every job.
  const int threads = thread_limit(choice.gate);
  int thread = 1 + worker % (threads - 1);
  while (job.shares[thread].is_taken.exchange(true)) thread = 1 + thread % (threads - 1);

  const bool is_finished = work(job, threads, thread, [&] {
    if (is_guest) return true;
    if (worker >= size()) return false;
    if (caller_count(callers_.load(std::memory_order_relaxed)) <= 1) return true;
    if (worker >= workers_allowed(threads)) return false;
    const Choice other = choose_job(worker);
    return other.job == nullptr || workers_inside(other.gate) + 1 >= workers_inside(job.gate);
  });
  if (is_finished) {
    job.gate.fetch_and(kInsideMask);  // Nobody else need come.
  } else {
    job.shares[thread].is_taken.store(false);
  }
  job.gate.fetch_sub(1);
}

void Workers::serve(Worker& worker) {
  using Clock = std::chrono::steady_clock;
  const auto is_stopped = [&] { return worker.number >= size(); };
  const auto has_no_cpu = [&] {
    const int callers = caller_count(callers_.load(std::memory_order_relaxed));
    return worker.number + callers >= std::max(cpus_, size() + 1);
  };
  while (!is_stopped()) {
    Choice choice = choose_job(worker.number);
    if (choice.job == nullptr) {
      const auto deadline = Clock::now() + kSpinTime;
      const auto has_news = [&] {
        choice = choose_job(worker.number);
        return choice.job != nullptr || has_no_cpu() || is_stopped();
      };
      while (!spin_until(has_news) && Clock::now() < deadline) {
      }
    }
    if (choice.job != nullptr) {
      help(choice, worker.number, /*is_guest=*/false);
    } else {
      sleep(worker);
    }
  }
}

void Workers::serve_as_guest(int number, const std::atomic<bool>& is_over) {
  while (!is_over) {
    Choice choice;
    spin_until([&] {
      choice = choose_job(number);
      return choice.job != nullptr || is_over;
    });
    if (choice.job != nullptr) help(choice, number, /*is_guest=*/true);
  }
}

void Workers::sleep(Worker& worker) {
  std::unique_lock lock(mutex_);
  first_sleeper_ = std::min(first_sleeper_.load(), worker.number);
  if (worker.number >= size() || choose_job(worker.number).job != nullptr) return;
  worker.is_asleep = true;
  worker.woken.wait(lock, [&] { return !worker.is_asleep; });
}

// Wakes the sleepers among the first `count` workers.
void Workers::wake(int count) {
  const std::lock_guard lock(mutex_);
  int first = kNoSleeper;
  for (const std::unique_ptr<Worker>& worker : workers_) {
    if (!worker->is_asleep) continue;
    if (worker->number >= count) {
      first = worker->number;
      break;
    }
    worker->is_asleep = false;
    worker->woken.notify_one();
  }
  first_sleeper_ = first;
}

void Workers::shrink(int count) {
  size_ = count;
  wake(kNoSleeper);
  while (std::ssize(workers_) > count) {
    if (workers_.back()->thread.joinable()) workers_.back()->thread.join();
    const std::lock_guard lock(mutex_);
    workers_.pop_back();
  }
}

void Workers::resize(int count) {
  const int before = size();
  if (count <= before) {
    if (count < before) shrink(count);
    return;
  }
  try {
    size_ = count;
    for (int number = before; number < count; ++number) {
      const std::lock_guard lock(mutex_);
      Worker& worker = *workers_.emplace_back(std::make_unique<Worker>());
      worker.number = number;
      worker.thread = std::thread([this, &worker] { serve(worker); });
    }
  } catch (const std::system_error& error) {
    shrink(before);
    fail(ErrorCode::limit_exceeded, "could not start ", count + 1, " threads: ", error.what());
  } catch (...) {
    shrink(before);
    throw;
  }
}

}  // namespace lowbit
