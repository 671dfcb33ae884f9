#include "runtime/arena_layout.h"

#include <gtest/gtest.h>

#include "support/harness.h"

namespace lowbit::test {
namespace {

using runtime::lay_out_arena;
using runtime::Lifetime;

// The longer lives leave more gaps than are kept.
class ArenaLifetimes : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Longest, ArenaLifetimes, testing::Values(12, 1500));

TEST_P(ArenaLifetimes, LiveBuffersNeverOverlap) {
  Random random(1);
  std::vector<Lifetime> buffers;
  for (size_t i = 0; i < 3000; ++i) {
    const auto size = static_cast<size_t>(random_int(random, 0, 3000));
    buffers.push_back(
        {size, i / 2, i / 2 + static_cast<size_t>(random_int(random, 0, GetParam()))});
  }
  for (size_t i = 0; i < 500; ++i) buffers.push_back({100, 2200, 2200});
  const auto [offsets, size] = lay_out_arena(buffers);
  for (size_t a = 0; a < buffers.size(); ++a) {
    ASSERT_EQ(offsets[a] % kAlignment, 0U);
    ASSERT_LE(offsets[a] + buffers[a].size, size);
    for (size_t b = a + 1; b < buffers.size() && buffers[b].first <= buffers[a].last; ++b) {
      ASSERT_LE(std::min(offsets[a] + buffers[a].size, offsets[b] + buffers[b].size),
                std::max(offsets[a], offsets[b]));
    }
  }
}

TEST(ArenaLayout, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> buffers(100);
  for (size_t step = 0; step < 100; ++step) buffers[step] = {640, step, step + 1};
  EXPECT_EQ(lay_out_arena(buffers).size, 1280U);
}

TEST(ArenaLayout, GapsMergeAndTheLastOneGrows) {
  const std::vector<Lifetime> buffers = {{64, 0, 1}, {64, 0, 2}, {64, 0, 1}, {256, 3, 3}};
  EXPECT_EQ(lay_out_arena(buffers).size, 256U);
}

TEST(ArenaLayout, RefusesSizesThatOverflow) {
  const std::vector<Lifetime> buffers(3, {SIZE_MAX / 2, 0, 1});
  expect_error([&] { lay_out_arena(buffers); }, "overflows");
}

}  // namespace
}  // namespace lowbit::test
