// The cache's mechanism, on loads that the tests make up.
#include "cache/steps.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <numeric>

#include "base/error.h"
#include "cache/index.h"
#include "cache/loading.h"
#include "ops/packing_memo.h"
#include "support/child_process.h"
#include "support/temporary_folder.h"

namespace lowbit::test {
namespace {

using Outcome = WeightCacheReport::Outcome;

class CacheSteps : public testing::Test {
 protected:
  static constexpr int64_t kCount = 4096;
  static constexpr size_t kBytes = kCount * sizeof(float);

  // The numbers from `first` on.
  Tensor read(float first) {
    return cache::read_step(text(first), kBytes, [&] {
      ++steps_;
      const Tensor numbers = Tensor::empty(DType::f32, {kCount});
      std::iota(numbers.data<float>(), numbers.data<float>() + kCount, first);
      return numbers;
    });
  }

  Tensor times(const Tensor& source, float factor, std::string_view recipe) {
    return ops::memoized({source}, recipe, [&] {
      ++steps_;
      const Tensor result = source.clone();
      for (float& number : std::span(result.data<float>(), result.size())) number *= factor;
      return result;
    });
  }

  // The "model" is what `make` returns.
  std::vector<Tensor> load(Outcome expected, const std::function<std::vector<Tensor>()>& make) {
    steps_ = 0;
    const cache::Loaded loaded =
        cache::load({folder_.path(), 0, std::span<const std::byte>(),
                     [] { return cache::Dependencies(); }, calling_thread()},
                    [&] { return std::make_shared<std::vector<Tensor>>(make()); });
    report_ = loaded.report;
    EXPECT_EQ(report_.outcome, expected) << report_.problem;
    return *std::static_pointer_cast<std::vector<Tensor>>(loaded.model);
  }

  size_t stored_tensors() const { return std::filesystem::file_size(report_.file) / kBytes; }

  TemporaryFolder folder_;
  WeightCacheReport report_;
  int steps_ = 0;
};

TEST_F(CacheSteps, AreDoneOnceAndOnlyWhatIsKeptIsStored) {
  const auto make = [&] { return std::vector{times(times(read(1), 2, "2"), 3, "3")}; };
  EXPECT_EQ(load(Outcome::written, make)[0][9].item(), 60);
  EXPECT_EQ(steps_, 3);
  EXPECT_EQ(load(Outcome::found, make)[0][9].item(), 60);
  EXPECT_EQ(steps_, 0);
  EXPECT_EQ(stored_tensors(), 1U);
}

TEST_F(CacheSteps, TellViewsApartAndStoreEqualResultsOnce) {
  const auto make = [&] {
    const Tensor numbers = read(0);
    return std::vector{times(numbers.slice(0, 0, 8), 2, "2"),
                       times(numbers.slice(0, 8, 16), 2, "2"),
                       times(numbers.slice(0, 0, 16, 2), 2, "2"), times(numbers, 4, "4"),
                       times(times(numbers, 2, "2"), 2, "2")};
  };
  load(Outcome::written, make);
  const std::vector<Tensor> model = load(Outcome::found, make);
  EXPECT_EQ(steps_, 0);
  EXPECT_EQ(model[0][1].item(), 2);
  EXPECT_EQ(model[1][1].item(), 18);
  EXPECT_EQ(model[2][1].item(), 4);
  EXPECT_EQ(model[3].raw_data(), model[4].raw_data());
  EXPECT_EQ(stored_tensors(), 1U);
}

TEST_F(CacheSteps, WhatOtherCodeReadsOrPacksIsStored) {
  const auto make = [&] {
    const Tensor packed = read(5).clone();
    const ops::WeightBuffer buffer = ops::WeightBuffer::copy_of(ops::bytes_of(packed).subspan(4));
    return std::vector{ops::AsTensors<ops::WeightBuffer>::split(buffer)[0]};
  };
  load(Outcome::written, make);
  const Tensor bytes = load(Outcome::found, make)[0];
  EXPECT_EQ(steps_, 0);
  EXPECT_EQ(*static_cast<const float*>(bytes.raw_data()), 6);
  EXPECT_EQ(stored_tensors(), 2U);
}

TEST_F(CacheSteps, OneThatItsRecipeDoesNotSettleIsDoneEachTime) {
  const auto make = [&] {
    const Tensor numbers = read(1);
    return std::vector{times(numbers, 2, "some"), times(numbers, 3, "some")};
  };
  load(Outcome::written, make);
  const std::vector<Tensor> model = load(Outcome::found, make);
  EXPECT_EQ(steps_, 2);
  EXPECT_EQ(model[0][0].item(), 2);
  EXPECT_EQ(model[1][0].item(), 3);
}

TEST_F(CacheSteps, OneThatThrowsDoesSoEachTime) {
  std::string message;
  const auto make = [&] {
    const Tensor numbers = read(7);
    try {
      cache::step({&numbers, 1}, "check", [&]() -> std::vector<Tensor> {
        fail(ErrorCode::invalid_argument, static_cast<int>(numbers[0].item()));
      });
    } catch (const Error& error) {
      message = error.what();
    }
    return std::vector<Tensor>();
  };
  load(Outcome::written, make);
  load(Outcome::found, make);
  EXPECT_EQ(message, "7");
}

TEST_F(CacheSteps, ALoadThatReadsOrKeepsAStandInIsDoneAgain) {
  const auto packing = [&] { return std::vector{times(read(1), 2, "2")}; };
  const auto reading = [&] { return std::vector{read(1).slice(0, 0, 2).clone()}; };
  const auto keeping = [&] { return std::vector{read(1)}; };
  for (const auto& other : std::vector<cache::Make>{reading, keeping}) {
    std::filesystem::remove_all(folder_.path());
    load(Outcome::written, packing);
    EXPECT_EQ(load(Outcome::written, other)[0][1].item(), 2);
  }
}

TEST_F(CacheSteps, ACrashWhileWritingLeavesNothingThatIsTaken) {
  const auto make = [&] { return std::vector{read(1)}; };
  EXPECT_TRUE(holds_in_a_child([&] {
    load(Outcome::written, [&]() -> std::vector<Tensor> {
      for (int i = 0; i < 200; ++i) read(static_cast<float>(i)).raw_data();
      _exit(0);
    });
    return false;
  }));
  const std::filesystem::path draft = *std::filesystem::directory_iterator(folder_.path());
  EXPECT_GT(std::filesystem::file_size(draft), 100 * kBytes);
  EXPECT_EQ(load(Outcome::written, make)[0][1].item(), 2);
  EXPECT_EQ(stored_tensors(), 1U);
  EXPECT_FALSE(std::filesystem::exists(draft));
}

TEST_F(CacheSteps, ALimitOnTheSizeOfFilesEndsNoProcess) {
  EXPECT_TRUE(holds_in_a_child([&] {
    const rlimit limit = {kBytes / 2, kBytes / 2};
    setrlimit(RLIMIT_FSIZE, &limit);
    const Tensor kept = load(Outcome::unused, [&] { return std::vector{read(1)}; })[0];
    return kept[1].item() == 2 && steps_ == 1 && report_.outcome == Outcome::unused;
  }));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
}

TEST(CacheIndex, RefusesWhatLiesOutsideItsFile) {
  const cache::Content content = {{1, 2}, 128};
  const auto file_with = [&](uint64_t offset) {
    std::vector<std::byte> file =
        cache::encode({.steps = {{Digest{3, 4}, {{DType::f16, {8, 8}, content}}}},
                       .offsets = {{content, offset}}});
    file.insert(file.begin(), 192, std::byte{0});
    return file;
  };
  const std::vector<std::byte> file = file_with(64);
  EXPECT_EQ(cache::decode(file).steps.at({3, 4}).at(0).content, content);
  for (const uint64_t offset : {uint64_t{128}, uint64_t{8}, ~uint64_t{63}}) {
    EXPECT_THROW(cache::decode(file_with(offset)), Error);
  }
  for (size_t cut = 1; cut <= file.size(); ++cut) {
    EXPECT_THROW(cache::decode(std::span(file).subspan(cut)), Error);
  }
}

}  // namespace
}  // namespace lowbit::test
