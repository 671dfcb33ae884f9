#include "base/guest_threads.h"

#include <gtest/gtest.h>

#include <mutex>
#include <set>
#include <stdexcept>
#include <thread>

#include "base/parallel.h"
#include "base/thread_pool.h"
#include "support/executor_checks.h"

namespace lowbit::test {
namespace {

// Calls `body(threads)` as the host of `count` guests; `threads` are theirs and the host's.
template <typename Body>
void with_guests(int count, const Body& body) {
  GuestThreads guests;
  std::vector<std::jthread> team;
  team.reserve(static_cast<size_t>(count));
  std::set<std::thread::id> threads = {std::this_thread::get_id()};
  for (int number = 0; number < count; ++number) {
    threads.insert(team.emplace_back([&guests, number] { guests.serve(number); }).get_id());
  }
  guests.host([&] { body(threads); });
}

TEST(GuestThreads, TakeThePlaceOfAnExecutorsWorkers) {
  SharedExecutor executor(3);
  with_guests(2, [&](const std::set<std::thread::id>& team) {
    EXPECT_TRUE(all_threads_meet(executor));
    std::mutex mutex;
    parallel_for(executor, 200, [&](size_t /*index*/, int /*thread*/) {
      std::this_thread::yield();
      const std::lock_guard lock(mutex);
      EXPECT_TRUE(team.contains(std::this_thread::get_id()));
    });
  });
  EXPECT_TRUE(all_threads_meet(executor));
}

TEST(GuestThreads, MayBeFewerOrMoreThanALoopAllows) {
  ThreadPool pool(3);
  for (const int guests : {0, 1, 4}) {
    with_guests(guests, [&](const auto& /*team*/) { EXPECT_TRUE(runs_properly(pool, 100)); });
  }
}

TEST(GuestThreads, LeaveWhenTheHostThrows) {
  const auto refuse = [](const auto& /*team*/) { throw std::runtime_error("refused"); };
  EXPECT_THROW(with_guests(2, refuse), std::runtime_error);
  EXPECT_EQ(GuestThreads::of_this_thread(), nullptr);
}

}  // namespace
}  // namespace lowbit::test
