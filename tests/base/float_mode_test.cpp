#include "base/float_mode.h"

#include <gtest/gtest.h>

#include <atomic>

#include "base/parallel.h"
#include "lowbit/reduction.h"
#include "support/harness.h"
#include "support/odd_float_mode.h"

namespace lowbit::test {
namespace {

bool rounds_to_nearest() {
  const volatile float tiny = 0x1p-30F;
  return 1 + tiny == 1;
}

bool keeps_subnormals() {
  const volatile float least_normal = 0x1p-126F;
  const volatile float half = least_normal / 2;
  return half * 2 == least_normal;
}

TEST(FloatMode, IsDefaultInEveryTaskAndRestoredAfterwards) {
  const OddFloatMode mode;
  for (const int threads : {1, 3}) {
    ThreadPool pool(threads);  // Its workers inherit the odd mode.
    std::atomic<int> in_default_mode = 0;
    parallel_for(pool, 5000, [&](size_t, int) {
      if (rounds_to_nearest() && keeps_subnormals()) ++in_default_mode;
    });
    EXPECT_EQ(in_default_mode, 5000);
    EXPECT_FALSE(rounds_to_nearest());
    EXPECT_FALSE(keeps_subnormals());
  }
}

TEST(FloatMode, DoesNotChangeAnOperatorsResult) {
  const Tensor input = tensor_of(DType::f32, {2, 2}, {1, 0x1p-30, 0x1p-140, 0x1p-140});
  const Tensor sums = [&] {
    const OddFloatMode mode;
    return Reduction(Reduce::sum, {.axes = {1}})(input);
  }();
  expect_values(sums, {1, 0x1p-139});
}

}  // namespace
}  // namespace lowbit::test
