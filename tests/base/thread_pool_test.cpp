#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <set>
#include <thread>

#include "base/cpu_count.h"
#include "base/parallel.h"
#include "lowbit/cpu.h"
#include "support/child_process.h"
#include "support/executor_checks.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

using namespace std::chrono_literals;

TEST(ThreadPool, RunsEveryIndexOnce) {
  EXPECT_TRUE(runs_properly(calling_thread(), 100));
  for (int threads = 1; threads <= 5; ++threads) {
    ThreadPool pool(threads);
    for (size_t count = 0; count < 300; count += 1 + count / 8) {
      EXPECT_TRUE(runs_properly(pool, count)) << count << " tasks on " << threads << " threads";
    }
  }
}

TEST(ThreadPool, WakesWorkersThatSleep) {
  ThreadPool pool(4);
  EXPECT_TRUE(all_threads_meet(pool));
  std::this_thread::sleep_for(30ms);
  EXPECT_TRUE(all_threads_meet(pool));
}

TEST(ThreadPool, ServesConcurrentCallers) {
  ThreadPool pool(3);
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int round = 0; round < 50; ++round) EXPECT_TRUE(runs_properly(pool, 40));
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(ThreadPool, ATaskMayCallItsOwnPool) {
  ThreadPool pool(3);
  std::atomic<int> proper = 0;
  parallel_for(pool, 12, [&](size_t, int) { proper += runs_properly(pool, 20) ? 1 : 0; });
  EXPECT_EQ(proper, 12);
}

TEST(ThreadPool, KeepsWorkingAfterFork) {
  auto pool = std::make_unique<ThreadPool>(3);
  ASSERT_TRUE(all_threads_meet(*pool));
  EXPECT_TRUE(
      holds_in_a_child([&] { return all_threads_meet(*pool) && runs_properly(*pool, 99); }));
  EXPECT_TRUE(holds_in_a_child([&] {
    pool.reset();
    return true;
  }));
  EXPECT_TRUE(all_threads_meet(*pool));
}

TEST(ThreadPool, AChildMayUseAPoolThatWasBusyAtTheFork) {
  ThreadPool pool(2);
  std::atomic<bool> started = false;
  std::atomic<bool> forked = false;
  std::thread caller([&] {
    parallel_for(pool, 2, [&](size_t, int) {
      for (started = true; !forked;) std::this_thread::sleep_for(1ms);
    });
  });
  while (!started) std::this_thread::yield();
  EXPECT_TRUE(holds_in_a_child([&] { return all_threads_meet(pool); }));
  forked = true;
  caller.join();
}

TEST(ThreadPool, ChecksItsThreadCount) {
  EXPECT_EQ(ThreadPool().threads(), cpu_info().default_threads);
  expect_error([] { ThreadPool(-1); }, "the thread count is -1");
  expect_error([] { ThreadPool(100000); }, "must be from 1 to 1024");
}

// The threads of one loop that needs all of the executor's.
std::set<std::thread::id> threads_of(Executor& executor) {
  std::mutex mutex;
  std::set<std::thread::id> ids;
  std::atomic<int> arrived = 0;
  parallel_for(executor, static_cast<size_t>(executor.threads()), [&](size_t, int) {
    ++arrived;
    EXPECT_TRUE(comes_true([&] { return arrived == executor.threads(); }));
    const std::lock_guard lock(mutex);
    ids.insert(std::this_thread::get_id());
  });
  return ids;
}

TEST(SharedExecutor, APipelineRunsOnOneSetOfThreads) {
  SharedExecutor first(3);
  SharedExecutor second(2);
  SharedExecutor third(3);
  const auto ids = threads_of(first);
  EXPECT_EQ(ids.size(), 3U);
  EXPECT_TRUE(std::ranges::includes(ids, threads_of(second)));
  EXPECT_EQ(threads_of(third), ids);
  ThreadPool own(2);
  EXPECT_FALSE(std::ranges::includes(ids, threads_of(own)));
}

TEST(SharedExecutor, MayHaveMoreThreadsThanCores) {
  const SharedExecutor usual(0);
  EXPECT_EQ(usual.threads(), cpu_info().default_threads);
  SharedExecutor wide(usual.threads() + 3);
  const SharedExecutor::Caller caller(&wide);
  EXPECT_TRUE(all_threads_meet(wide));
}

TEST(SharedExecutor, OthersComeAndGoDuringLoops) {
  std::atomic<bool> is_done = false;
  std::vector<std::jthread> callers;
  for (const int threads : {2, 3, 6}) {
    callers.emplace_back([&, threads] {
      while (!is_done) {
        SharedExecutor executor(threads);
        const SharedExecutor::Caller caller(&executor);
        for (int loop = 0; loop < threads; ++loop) EXPECT_TRUE(runs_properly(executor, 70));
      }
    });
  }
  for (int round = 0; round < 40; ++round) {
    SharedExecutor executor(1 + round % 8);
    EXPECT_TRUE(runs_properly(executor, 70));
  }
  is_done = true;
}

TEST(SharedExecutor, AChildUsesDestroysAndMakesThem) {
  auto inherited = std::make_unique<SharedExecutor>(3);
  const SharedExecutor::Caller under_way(inherited.get());
  EXPECT_TRUE(holds_in_a_child([&] { return all_threads_meet(*inherited); }));
  EXPECT_TRUE(holds_in_a_child([&] {
    SharedExecutor made(2);
    inherited.reset();
    return all_threads_meet(made);
  }));
  EXPECT_TRUE(holds_in_a_child([&] {
    inherited.reset();
    SharedExecutor made(4);
    return all_threads_meet(made);
  }));
}

TEST(SharedExecutor, WorkersEndWithTheLastThatNeedsThem) {
  static std::atomic<int> ended;
  struct CountsItsEnd {
    ~CountsItsEnd() { ++ended; }
  };
  ended = 0;
  auto narrow = std::make_unique<SharedExecutor>(2);
  auto wide = std::make_unique<SharedExecutor>(4);
  std::atomic<int> arrived = 0;
  parallel_for(*wide, 4, [&](size_t, int thread) {
    if (thread > 0) {
      thread_local const CountsItsEnd counter;
    }
    ++arrived;
    EXPECT_TRUE(comes_true([&] { return arrived == 4; }));
  });
  wide.reset();
  EXPECT_EQ(ended, 2);
  EXPECT_TRUE(all_threads_meet(*narrow));
  narrow.reset();
  EXPECT_EQ(ended, 3);
}

#if defined(__linux__)
TEST(SharedExecutor, APinnedThreadDoesNotPinOthersWorkers) {
  const std::vector<int> all = allowed_cpus();
  std::unique_ptr<SharedExecutor> pinned;
  std::thread([&] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(all.back(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(allowed_cpus(), std::vector{all.back()});
    EXPECT_EQ(SharedExecutor(0).threads(), 1);
    pinned = std::make_unique<SharedExecutor>(2);
  }).join();
  SharedExecutor unpinned(2);
  std::atomic<int> arrived = 0;
  parallel_for(unpinned, 2, [&](size_t, int) {
    EXPECT_EQ(allowed_cpus(), all);
    ++arrived;
    EXPECT_TRUE(comes_true([&] { return arrived == 2; }));
  });
}
#endif

TEST(ParallelRanges, CoverEverythingOnceFromMultiplesOfTheGrain) {
  ThreadPool pool(3);
  for (const size_t count : {0U, 1U, 16U, 17U, 1000U}) {
    for (const size_t grain : {0U, 1U, 16U, 5000U}) {
      std::vector<int> calls(count);
      parallel_ranges(pool, count, grain, [&](size_t begin, size_t end, int) {
        EXPECT_TRUE(begin < end && begin % std::max<size_t>(grain, 1) == 0);
        for (size_t i = begin; i < end; ++i) ++calls.at(i);
      });
      EXPECT_EQ(calls, std::vector<int>(count, 1));
    }
  }
}

}  // namespace
}  // namespace lowbit::test
