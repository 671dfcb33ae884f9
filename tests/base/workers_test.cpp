// How workers divide themselves among callers, on made-up numbers of CPUs.
#include "base/workers.h"

#include <gtest/gtest.h>

#include "support/executor_checks.h"

namespace lowbit::test {
namespace {

// A counted caller.
class Seat final : public Executor {
 public:
  Seat(Workers& workers, int threads) : workers_(workers), threads_(threads) {
    workers_.add_caller(threads_);
  }
  ~Seat() override { workers_.remove_caller(threads_); }

  int threads() const noexcept override { return threads_; }
  void run(size_t count, Task task) override { workers_.run(threads_, count, task); }

 private:
  Workers& workers_;
  int threads_;
};

// A caller in one long loop, whose tasks end only when the test lets them.
class LongLoop {
 public:
  LongLoop(Workers& workers, int threads)
      : seat_(workers, threads), caller_([this] {
          parallel_for(seat_, 10'000, [this](size_t, int) {
            const int round = round_;
            ++under_way_;
            while (round_ == round && !is_done_) {
              std::this_thread::sleep_for(std::chrono::microseconds(100));
            }
            --under_way_;
          });
        }) {}
  ~LongLoop() { is_done_ = true; }

  /// Ends the tasks that are under way, and gives their threads a moment to take new ones.
  void advance() {
    ++round_;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  int under_way() const { return under_way_; }

 private:
  Seat seat_;
  std::atomic<int> round_ = 0;
  std::atomic<int> under_way_ = 0;
  std::atomic<bool> is_done_ = false;
  std::jthread caller_;
};

// Whether the loops get these numbers of threads, and keep them for a few tasks.
bool settle_at(const std::vector<std::pair<LongLoop*, int>>& expected) {
  int rounds = 0;
  return comes_true([&] {
    for (const auto& [loop, threads] : expected) loop->advance();
    const bool holds = std::ranges::all_of(
        expected, [](const auto& each) { return each.first->under_way() == each.second; });
    rounds = holds ? rounds + 1 : 0;
    return rounds == 3;
  });
}

TEST(Workers, ALaterCallerGetsHalfOfTheCpusAndGivesThemBack) {
  Workers workers(6);
  workers.resize(5);
  LongLoop first(workers, 6);
  ASSERT_TRUE(settle_at({{&first, 6}}));
  {
    LongLoop second(workers, 6);
    ASSERT_TRUE(settle_at({{&first, 3}, {&second, 3}}));
  }
  EXPECT_TRUE(settle_at({{&first, 6}}));
}

TEST(Workers, ALoopGetsTheCpusThatANarrowOneLeaves) {
  Workers workers(8);
  workers.resize(7);
  LongLoop narrow(workers, 2);
  ASSERT_TRUE(settle_at({{&narrow, 2}}));
  LongLoop wide(workers, 8);
  EXPECT_TRUE(settle_at({{&narrow, 2}, {&wide, 6}}));
}

TEST(Workers, ACallerBetweenLoopsKeepsOnlyItsOwnCpu) {
  Workers workers(4);
  workers.resize(3);
  const Seat between_loops(workers, 4);
  LongLoop loop(workers, 4);
  EXPECT_TRUE(settle_at({{&loop, 3}}));
}

TEST(Workers, StayOutWhenCallersFillTheCpus) {
  Workers workers(2);
  workers.resize(1);
  LongLoop first(workers, 2);
  ASSERT_TRUE(settle_at({{&first, 2}}));
  LongLoop second(workers, 2);
  LongLoop third(workers, 2);
  EXPECT_TRUE(settle_at({{&first, 1}, {&second, 1}, {&third, 1}}));
}

TEST(Workers, ManyCallersEachRunEveryIndexOnce) {
  Workers workers(8);
  workers.resize(7);
  std::vector<std::jthread> callers;
  for (const int threads : {2, 3, 8, 11}) {
    callers.emplace_back([&, threads] {
      for (size_t count = 0; count < 200; ++count) {
        Seat seat(workers, threads);
        EXPECT_TRUE(runs_properly(seat, count));
      }
    });
  }
}

TEST(Workers, ACallerWorksAloneWhenNoJobIsFree) {
  Workers workers(2);
  Seat seat(workers, 2);
  const std::function<bool(int)> nests = [&](int depth) {
    bool proper = runs_properly(seat, 3);
    parallel_for(seat, 2, [&](size_t index, int) {
      if (index == 0 && depth > 0) proper = nests(depth - 1) && proper;
    });
    return proper;
  };
  EXPECT_TRUE(nests(100));
}

}  // namespace
}  // namespace lowbit::test
