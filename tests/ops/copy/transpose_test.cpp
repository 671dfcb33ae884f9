#include "ops/copy/transpose.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "support/harness.h"
#include "tensor/dtype.h"

namespace lowbit::test {
namespace {

constexpr DType kSizes[] = {DType::u8, DType::u16, DType::s32, DType::s64};

/// Compares each element of `dense` with the one that the strides of `view` lead to.
void expect_same_elements(const Tensor& dense, const Tensor& view) {
  ASSERT_EQ(dense.shape(), view.shape());
  const auto size = static_cast<int64_t>(element_size(view.dtype()));
  for (int64_t i = 0; i < view.size(); ++i) {
    int64_t offset = 0;
    int64_t rest = i;
    for (size_t axis = view.shape().size(); axis-- > 0; rest /= view.shape()[axis]) {
      offset += rest % view.shape()[axis] * view.strides()[axis];
    }
    ASSERT_EQ(std::memcmp(static_cast<char*>(dense.raw_data()) + i * size,
                          static_cast<char*>(view.raw_data()) + offset * size, size),
              0)
        << text("element ", i, " of ", view.dtype(), " ", view.shape(), " ", view.strides());
  }
}

void check(Random& random, DType type, const Shape& shape, const std::vector<int>& order) {
  const Tensor input = random_tensor(random, type, shape);
  const auto prepare = [&](const auto& table) {
    return ops::prepare_transpose({type, order}, table);
  };
  expect_same_elements(run_everywhere(prepare, {input}, type), input.permute(order));
}

TEST(Transpose, SwapsRowsAndColumns) {
  Random random(1);
  expect_values(run_everywhere(
                    [](const auto& table) {
                      return ops::prepare_transpose({DType::f32, {1, 0}}, table);
                    },
                    {tensor_of(DType::f32, {2, 3}, {1, 2, 3, 4, 5, 6})}, DType::f32),
                {1, 4, 2, 5, 3, 6});
  for (const DType type : kSizes) {
    for (const int64_t rows : {2, 3, 4, 7, 16, 33, 64, 71}) {
      for (const int64_t columns : {2, 3, 4, 9, 16, 69})
        check(random, type, {rows, columns}, {1, 0});
    }
  }
}

TEST(Transpose, TakesEveryOrderOfFourAxes) {
  Random random(2);
  std::vector<int> order = {0, 1, 2, 3};
  do {
    for (const DType type : kSizes) check(random, type, {3, 17, 5, 2}, order);
    check(random, DType::u8, {18, 1, 19, 4}, order);
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(Transpose, SplitsLargeTensorsIntoPieces) {
  Random random(3);
  for (const DType type : {DType::u8, DType::s32}) {
    check(random, type, {2, 3, 111, 113}, {0, 2, 3, 1});
    check(random, type, {2, 111, 113, 3}, {0, 3, 1, 2});
    check(random, type, {259, 321}, {1, 0});
    check(random, type, {3, 2, 33001}, {1, 0, 2});
  }
}

TEST(Transpose, TakesScalarsAndEmptyTensors) {
  Random random(4);
  check(random, DType::u8, {}, {});
  check(random, DType::u8, {3, 0, 2}, {2, 0, 1});
}

TEST(Transpose, CopiesViewsOfAnyStrides) {
  Random random(5);
  for (const DType type : kSizes) {
    const Tensor base = random_tensor(random, type, {6, 70, 40});
    for (const Tensor& view :
         {base.slice(2, 1, 40, 3), base.slice(1, 69, 0, -1).permute({0, 2, 1}), base.slice(2, 3, 5),
          base.slice(2, 0, 3).permute({2, 0, 1}), base.slice(2, 39, 2, -1),
          Tensor::wrap(base.raw_data(), type, {20, 70}, {1, 0})}) {
      expect_same_elements(ops::row_major(view, calling_thread()), view);
      expect_same_elements(view.clone(), view);
    }
  }
}

TEST(Transpose, RefusesBadOrders) {
  expect_error([] { ops::prepare_transpose({DType::u8, {0, 0}}); }, "axis 0 is repeated");
  expect_error([] { ops::prepare_transpose({DType::u8, {0, 2}}); }, "axis 2 is out of range");
  const Shape shape = {1, 2, 3};
  expect_error(
      [&] {
        ops::prepare_transpose({DType::u8, {1, 0}})->reshape({&shape, 1});
      },
      "the order lists 2 axes");
}

}  // namespace
}  // namespace lowbit::test
