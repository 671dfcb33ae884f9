#include "base/arithmetic.h"

#include <gtest/gtest.h>

#include "support/harness.h"

namespace lowbit::test {
namespace {

TEST(CheckedArithmetic, ReachesTheLimits) {
  EXPECT_EQ(checked_add(INT64_MAX - 1, 1), INT64_MAX);
  EXPECT_EQ(checked_mul(int64_t{1} << 62, -2), INT64_MIN);
  EXPECT_EQ(checked_mul(SIZE_MAX, 0), 0U);
  EXPECT_EQ(round_up(SIZE_MAX - 64, 64), SIZE_MAX - 63);
}

TEST(CheckedArithmetic, RefusesToPassThem) {
  expect_error([] { checked_add(INT64_MAX, 1); }, "overflows: 9223372036854775807 + 1");
  expect_error([] { checked_add(INT64_MIN, -1); }, "overflows");
  expect_error([] { checked_mul(INT64_MIN, -1); }, "overflows");
  expect_error([] { checked_mul(size_t{1} << 32, size_t{1} << 32); }, "4294967296 x 4294967296");
  expect_error([] { round_up(SIZE_MAX - 62, 64); }, "overflows");
}

TEST(CheckedArithmetic, DividesUpwardWithoutOverflow) {
  EXPECT_EQ(ceil_div(0, 4), 0);
  EXPECT_EQ(ceil_div(8, 4), 2);
  EXPECT_EQ(ceil_div(9, 4), 3);
  EXPECT_EQ(ceil_div(INT64_MAX, 2), int64_t{1} << 62);
}

}  // namespace
}  // namespace lowbit::test
