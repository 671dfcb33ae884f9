#include "base/memory.h"

#include <gtest/gtest.h>

#include <algorithm>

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
