#include "ops/conv/window.h"

#include <gtest/gtest.h>

#include "support/reference.h"

namespace lowbit::test {
namespace {

using ops::AutoPad;

ops::WindowAxis resolve(const ops::Window& window, int64_t input) {
  ops::check_window(window);
  return ops::resolve_window(window, {1, input, 1}).width;
}

TEST(Window, CountsThePositionsThatFit) {
  for_each_index({7, 3, 3, 2, 3, 3, 2}, [](const Index& index) {
    const int64_t input = index[0] + 5;
    const int64_t stride = index[2] + 1;
    const int64_t extent = index[1] * (index[3] + 1) + 1;
    const int64_t end = input + index[5];
    const bool ceil_mode = index[6] == 1;
    int64_t count = 0;
    int64_t start = -index[4];
    for (; start + extent <= end; start += stride) ++count;
    if (ceil_mode && start - stride + extent < end) ++count;
    // ONNX drops the last window in this mode if it starts in the padding at the end.
    if (ceil_mode && (count - 1) * stride - index[4] >= input) --count;
    const ops::Window window = {{index[1] + 1},       {stride},      {index[3] + 1},
                                {index[4], index[5]}, AutoPad::none, ceil_mode};
    EXPECT_EQ(resolve(window, input).output, count) << text(index);
  });
}

TEST(Window, SamePadsByTheDilatedKernelWithTheOddCellOnTheStatedSide) {
  const auto pads_and_output = [](ops::Window window, AutoPad side, int64_t input) {
    window.auto_pad = side;
    const ops::WindowAxis axis = resolve(window, input);
    return Shape{axis.pad_begin, axis.pad_end, axis.output};
  };
  EXPECT_EQ(pads_and_output({{4}}, AutoPad::same_upper, 6), (Shape{1, 2, 6}));
  EXPECT_EQ(pads_and_output({{4}}, AutoPad::same_lower, 6), (Shape{2, 1, 6}));
  EXPECT_EQ(pads_and_output({{3}, {1}, {3}}, AutoPad::same_upper, 5), (Shape{3, 3, 5}));
  EXPECT_EQ(pads_and_output({{3}, {2}, {2}}, AutoPad::same_lower, 8), (Shape{2, 1, 4}));
  EXPECT_EQ(pads_and_output({{1}, {3}}, AutoPad::same_upper, 8), (Shape{0, 0, 3}));
}

TEST(Window, KeepsItsAxesApart) {
  const ops::Window window = {{1, 2, 3}, {1, 2, 1}, {1, 1, 2}, {0, 1, 2, 3, 4, 5}};
  const ops::WindowGeometry geometry = ops::resolve_window(window, {2, 5, 6, 7, 3});
  EXPECT_EQ(geometry.output_shape(9), (Shape{2, 8, 5, 10, 9}));
  EXPECT_EQ(geometry.height.cell(2, 1), 4);
  EXPECT_EQ(geometry.width.reach(3), 7);
  EXPECT_EQ(ops::resolve_window({{2, 3}}, {1, 4, 4, 1}).output_shape(1), (Shape{1, 3, 2, 1}));
}

TEST(Window, RefusesBadInput) {
  expect_error([] { resolve({}, 4); }, "0 spatial axes");
  expect_error([] { resolve({{1, 1, 1, 1}}, 4); }, "4 spatial axes");
  expect_error([] { resolve({{0}}, 4); }, "the kernel sizes [0] must not be below 1");
  expect_error([] { resolve({{1}, {1, 1}}, 4); }, "the strides [1, 1] should have 1 values");
  expect_error([] { resolve({.kernel = {1}, .padding = {0, -1}}, 4); }, "must not be below 0");
  expect_error([] { resolve({{1, 1}}, 4); }, "needs rank 4");
  expect_error([] { resolve({{3}, {1}, {2}}, 4); }, "the window spans 5 cells");
  expect_error([] { resolve({{3}, {1}, {INT64_MAX}}, 4); }, "overflows");
  expect_error([] { resolve({.kernel = {1}, .padding = {INT64_MAX, 0}}, 4); }, "overflows");
}

}  // namespace
}  // namespace lowbit::test
