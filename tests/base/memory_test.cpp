#include "base/memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "base/page_recycler.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

TEST(AlignedBuffer, IsAlignedAndZeroedOnRequest) {
  for (const size_t size : {0U, 1U, 65U, 3U << 20}) {
    const AlignedBuffer buffer = AlignedBuffer::zeroed(size);
    EXPECT_EQ(buffer.size(), size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % kAlignment, 0U);
    EXPECT_EQ(static_cast<size_t>(std::count(buffer.data(), buffer.data() + size, std::byte{0})),
              size);
  }
}

TEST(PageRecycler, JoinsFreedNeighboursAndZeroesThemOnRequest) {
  constexpr size_t kSize = size_t{256} << 10;
  PageRecycler recycler;
  AlignedBuffer whole(3 * kSize);
  std::byte* start = whole.data();
  std::fill_n(start, whole.size(), std::byte{1});
  whole = {};
  std::array parts = {AlignedBuffer(kSize), AlignedBuffer(kSize), AlignedBuffer(kSize)};
  EXPECT_EQ(parts[2].data(), start + 2 * kSize);
  for (const size_t part : {0, 2, 1}) parts[part] = {};
  whole = AlignedBuffer::zeroed(3 * kSize);
  EXPECT_EQ(whole.data(), start);
  EXPECT_TRUE(std::all_of(start, start + 3 * kSize, [](std::byte b) { return b == std::byte{0}; }));
}

TEST(PageRecycler, BlocksNeverOverlapAndOutliveIt) {
  Random random(1);
  std::vector<AlignedBuffer> blocks(200);
  {
    PageRecycler recycler;
    for (int turn = 0; turn < 1000; ++turn) {
      const auto index = static_cast<size_t>(random_int(random, 0, 199));
      blocks[index] = {};
      if (turn % 3 == 0) continue;
      blocks[index] = AlignedBuffer(static_cast<size_t>(random_int(random, 1, 300'000)));
      std::fill_n(blocks[index].as<uint8_t>(), blocks[index].size(), static_cast<uint8_t>(index));
    }
  }
  for (size_t index = 0; index < blocks.size(); ++index) {
    const auto* bytes = blocks[index].as<uint8_t>();
    const size_t size = blocks[index].size();
    EXPECT_EQ(static_cast<size_t>(std::count(bytes, bytes + size, index)), size);
    blocks[index] = {};
  }
}

TEST(AlignedBuffer, RefusesAnImpossibleSize) {
  try {
    const AlignedBuffer buffer(SIZE_MAX - 8);
    ADD_FAILURE() << "got " << buffer.size() << " bytes";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::limit_exceeded);
  }
}

}  // namespace
}  // namespace lowbit::test
