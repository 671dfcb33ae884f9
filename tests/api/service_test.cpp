// A session as a server uses it: from many threads, across forks, and for a long time.
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <fstream>
#include <latch>
#include <thread>

#include "lowbit/session.h"
#include "support/child_process.h"
#include "support/harness.h"
#include "support/model_writer.h"
#include "support/temporary_folder.h"

namespace lowbit::test {
namespace {

using namespace std::chrono_literals;

Session threaded_session(const std::string& model, int threads = 2) {
  return Session(bytes_of(model), {.threads = threads});
}

// Whether the session computes `staged_model` rightly on these `length` numbers.
bool is_right(const Session& session, int64_t length, int first) {
  const Tensor x = Tensor::empty(DType::f32, {length});
  for (int i = 0; i < length; ++i) x.data<float>()[i] = static_cast<float>(first + i);
  const Tensor y = session.run({{"x", x}}).at(0);
  return y.shape() == x.shape() &&
         std::ranges::equal(std::span(x.data<float>(), x.size()),
                            std::span(y.data<float>(), y.size()), {}, staged_model_result);
}

size_t resident_bytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

TEST(Service, AnotherThreadCancelsOneRunAndNotTheOthers) {
  ModelWriter writer;
  writer.input("x");
  writer.loop(INT64_MAX, "Neg", "x", "y");
  const Session session = threaded_session(writer.finish("y"));
  const NamedTensors feeds = {{"x", tensor_of(DType::f32, {1}, {1})}};
  std::array<std::atomic<bool>, 2> stops{};
  std::array<std::atomic<int>, 2> polls{};
  const auto run = [&](size_t index) {
    try {
      session.run(feeds, {}, {}, {[&] { return ++polls[index] > 0 && stops[index]; }});
      ADD_FAILURE() << "the run ended";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::cancelled);
    }
  };
  std::array threads = {std::thread(run, 0), std::thread(run, 1)};
  for (size_t index = 0; index < 2; ++index) {
    for (const int before = polls[index]; polls[index] < before + 100;) std::this_thread::yield();
    stops[index] = true;
    threads[index].join();
  }
  expect_error([&] { session.describe({}, {[] { return true; }}); }, "cancelled");
}

TEST(Service, ARunMayBeCancelledAtAnyNode) {
  const Session session = threaded_session(staged_model());
  const NamedTensors feeds = {{"x", tensor_of(DType::f32, {2}, {1, 2})}};
  int polls = 0;
  session.run(feeds, {}, {}, {[&] { return ++polls < 0; }});
  ASSERT_GT(polls, 8);
  for (int stop = 0; stop < polls; ++stop) {
    const RunOptions options{[left = stop]() mutable { return left-- == 0; }};
    expect_error([&] { session.run(feeds, {}, {}, options); }, "the run was cancelled");
    EXPECT_TRUE(is_right(session, 2 + stop % 2, stop));
  }
}

TEST(Service, ThreadsShareTheWeightsOfANetwork) {
  for (const char* path : {LOWBIT_F32_MODEL, LOWBIT_INT8_MODEL}) {
    Random random(1);
    const Tensor images = random_tensor(random, DType::f32, {4, 1, 28, 28});
    const Tensor expected = Session(path, {.threads = 1}).run({{"image", images}}).at(0);
    const Session session(path, {.threads = 3});
    const auto serve = [&](int64_t first) {
      for (int64_t run = 0; run < 6; ++run) {
        const int64_t batch = 1 + (first + run) % 4;
        const Tensor scores = session.run({{"image", images.slice(0, 0, batch)}}).at(0);
        expect_values(scores, values_of(expected.slice(0, 0, batch)));
      }
    };
    const std::jthread threads[] = {std::jthread(serve, 0), std::jthread(serve, 1),
                                    std::jthread(serve, 2), std::jthread(serve, 3)};
  }
}

TEST(Service, AForkedChildRunsASessionThatWasBusy) {
  auto session = std::make_unique<Session>(threaded_session(staged_model()));
  constexpr int64_t kEnoughForThreads = 100'000;
  std::atomic<bool> is_done = false;
  std::latch started(1);
  std::thread busy([&] {
    started.count_down();
    while (!is_done) EXPECT_TRUE(is_right(*session, kEnoughForThreads, 0));
  });
  started.wait();
  for (int child = 0; child < 5; ++child) {
    EXPECT_TRUE(holds_in_a_child([&] {
      const bool works = is_right(*session, kEnoughForThreads, 1) && is_right(*session, 3, -1);
      session.reset();
      return works;
    }));
  }
  is_done = true;
  busy.join();
}

class CountingExecutor final : public Executor {
 public:
  explicit CountingExecutor(int threads) : threads_(threads) {}
  int threads() const noexcept override { return threads_; }
  void run(size_t count, Task task) override {
    ++loops_;
    while (count-- > 0) task(count, static_cast<int>(count) % threads_);
  }
  int loops() const { return loops_; }

 private:
  int threads_;
  int loops_ = 0;
};

TEST(Service, ASessionRunsOnTheCallersExecutorAndKeepsIt) {
  const std::string model = staged_model();
  auto executor = std::make_shared<CountingExecutor>(5);
  expect_error([&] { Session(bytes_of(model), {.threads = 2, .executor = executor}); },
               "the thread count is 2, but the executor has 5");
  expect_error(
      [&] { Session(bytes_of(model), {.executor = std::make_shared<CountingExecutor>(0)}); },
      "the executor has 0 threads");

  const std::weak_ptr<CountingExecutor> kept = executor;
  {
    const Session session(bytes_of(model), {.executor = std::move(executor)});
    EXPECT_EQ(session.threads(), 5);
    EXPECT_TRUE(is_right(session, 100'000, -7));
    ASSERT_FALSE(kept.expired());
    EXPECT_GT(kept.lock()->loops(), 0);
  }
  EXPECT_TRUE(kept.expired());
}

TEST(Service, AnIdleSessionUsesNoCpu) {
  const Session session = threaded_session(staged_model(), 4);
  ASSERT_TRUE(is_right(session, 100'000, 0));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  // Three workers spin for a millisecond each. If they went on, they would take 200 or more.
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
}

TEST(Service, DISABLED_SoakGivesRightAnswersInFlatMemory) {
  constexpr int kThreads = 8;
  constexpr int kRounds = 5;
  constexpr int kRuns = 100'000 / kThreads / kRounds;
  const Session session = threaded_session(staged_model());
  std::atomic<int> wrong = 0;
  std::vector<size_t> resident;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<std::jthread> threads(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads[thread] = std::jthread([&, seed = round * kThreads + thread] {
        Random random(seed);
        for (int run = 0; run < kRuns; ++run) {
          const auto length = random_int(random, 0, run % 50 == 0 ? 40'000 : 2000);
          if (!is_right(session, length, run - 1000)) ++wrong;
          if (run % 100 == 0) expect_error([&] { session.run({}); }, "is missing");
        }
      });
    }
    threads.clear();
    resident.push_back(resident_bytes());
  }
  EXPECT_EQ(wrong, 0);
  // The allocator's own slack varies by less. A leak of 64 bytes a run would be more.
  EXPECT_LT(resident.back(), resident.front() + (size_t{4} << 20));
}

TEST(Service, DISABLED_LoadsAModelAbove2Gigabytes) {
  constexpr int64_t kLength = (int64_t{1} << 29) + 1024;
  constexpr int64_t kOffset = int64_t{1} << 32;
  constexpr int64_t kIndex = kLength - 512;
  std::array<float, 512> tail = {7};
  ModelWriter writer;
  writer.input("x");
  writer.external_constant("table", kLength, "weights.bin", kOffset);
  writer.node("Cast", {"x"}, "index", {{"to", 7}});
  writer.node("Gather", {"table", "index"}, "y");
  const TemporaryFolder folder;
  folder.write("model.onnx", writer.finish("y"));
  folder.write("weights.bin", {reinterpret_cast<char*>(tail.data()), sizeof(tail)},
               kOffset + kIndex * 4);
  const Session session(folder.path() / "model.onnx", {.threads = 1});
  expect_values(session.run({{"x", tensor_of(DType::f32, {3}, {kIndex, 5, -512})}}).at(0),
                {7, 0, 7});
}

}  // namespace
}  // namespace lowbit::test
