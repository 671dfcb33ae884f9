#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "base/parallel.h"
#include "lowbit/cpu.h"
#include "support/child_process.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

using namespace std::chrono_literals;

/// Whether each index runs once, on a valid thread number that no overlapping task has.
bool runs_properly(Executor& executor, size_t count) {
  std::vector<std::atomic<int>> calls(count);
  std::vector<std::atomic<bool>> in_use(static_cast<size_t>(executor.threads()));
  std::atomic<bool> proper = true;
  parallel_for(executor, count, [&](size_t index, int thread) {
    const auto slot = static_cast<size_t>(thread);
    if (slot >= in_use.size() || in_use[slot].exchange(true)) {
      proper = false;
      return;
    }
    ++calls[index];
    if (index % 64 == 1) std::this_thread::yield();
    in_use[slot] = false;
  });
  return proper && std::all_of(calls.begin(), calls.end(), [](const auto& n) { return n == 1; });
}

/// Whether as many tasks as the pool has threads can all wait for each other.
bool all_threads_meet(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  std::atomic<bool> met = true;
  const auto deadline = std::chrono::steady_clock::now() + 120s;
  parallel_for(pool, static_cast<size_t>(pool.threads()), [&](size_t, int) {
    for (++arrived; arrived < pool.threads() && met; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > deadline) met = false;
    }
  });
  return met;
}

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
