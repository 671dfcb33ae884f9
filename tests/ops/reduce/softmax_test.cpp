#include "ops/reduce/softmax.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "support/reference.h"
#include "tensor/shape.h"

namespace lowbit::test {
namespace {

PrepareFunction softmax(DType type, int64_t axis, bool takes_log = false) {
  return [=](const kernels::Table& table) {
    return ops::prepare_softmax({type, axis, takes_log}, table);
  };
}

std::vector<double> reference(const Tensor& input, size_t axis) {
  std::vector<double> values = values_of(input);
  Shape sums_shape = input.shape();
  sums_shape[axis] = 1;
  std::vector<double> sums(static_cast<size_t>(element_count(sums_shape)));
  size_t i = 0;
  for_each_index(input.shape(), [&](const Index& index) {
    sums[position_of(index, sums_shape)] += std::exp(values[i++]);
  });
  i = 0;
  for_each_index(input.shape(), [&](const Index& index) {
    values[i] = std::exp(values[i]) / sums[position_of(index, sums_shape)];
    ++i;
  });
  return values;
}

TEST(Softmax, MatchesFloat64OnEveryAxis) {
  Random random(1);
  const DType type = DType::f32;
  for (const Shape& shape :
       {Shape{1}, Shape{3, 7, 37}, Shape{9, 1000}, Shape{2, 70, 1}, Shape{3, 0, 2}, Shape{9001}}) {
    std::vector<double> values(static_cast<size_t>(element_count(shape)));
    for (double& value : values) value = random_float(random, -4, 4);
    const Tensor input = tensor_of(type, shape, values);
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
      const Tensor output = run_everywhere(softmax(type, axis), {input}, type);
      expect_near(output, reference(input, static_cast<size_t>(axis)), 1e-6, 0);
      expect_in_place(softmax(type, axis - input.rank()), {input}, 0, output);
      std::vector<double> logs = reference(input, static_cast<size_t>(axis));
      for (double& value : logs) value = std::log(value);
      const Tensor logged = run_everywhere(softmax(type, axis, true), {input}, type);
      expect_near(logged, logs, 1e-6, 0);
      expect_in_place(softmax(type, axis, true), {input}, 0, logged);
    }
  }
}

TEST(Softmax, HandlesHugeMaskedAndUndefinedScores) {
  const Tensor rows = tensor_of(DType::f32, {5, 3},
                                {1e30, 1e30, -1e30,      //
                                 -1e4, -INFINITY, -1e4,  //
                                 1, NAN, 2,              //
                                 INFINITY, 0, 0,         //
                                 -INFINITY, -INFINITY, -INFINITY});
  const std::vector<double> expected = {0.5, 0.5, 0,   0.5, 0,   0.5, NAN, NAN,
                                        NAN, NAN, NAN, NAN, NAN, NAN, NAN};
  expect_values(run_everywhere(softmax(DType::f32, 1), {rows}, DType::f32), expected);
  expect_values(
      run_everywhere(softmax(DType::f32, 0), {rows.permute({1, 0})}, DType::f32).permute({1, 0}),
      expected);
}

TEST(Softmax, ItsLogarithmKeepsSmallResultsAndTies) {
  const Tensor rows = tensor_of(DType::f32, {4, 3},
                                {0, -30, -INFINITY,  //
                                 1e30, 1e30, 0,      //
                                 1, NAN, 2,          //
                                 -INFINITY, -INFINITY, -INFINITY});
  const double tie = -std::log(2.0);
  const std::vector<double> expected = {
      -std::exp(-30.0), -30, -INFINITY, tie, tie, -1e30, NAN, NAN, NAN, NAN, NAN, NAN};
  expect_near(run_everywhere(softmax(DType::f32, 1, true), {rows}, DType::f32), expected, 1e-6);
  const Tensor columns =
      run_everywhere(softmax(DType::f32, 0, true), {rows.permute({1, 0})}, DType::f32);
  expect_near(columns.permute({1, 0}), expected, 1e-6);
}

// Many short rows go side by side, and a row of a narrow range takes a quicker exponential.
TEST(Softmax, ARowDoesNotDependOnItsNeighbours) {
  Random random(3);
  for (const int64_t length : {1, 2, 7, 15, 17, 24, 40}) {
    std::vector<double> values(static_cast<size_t>(75 * length));
    for (double& value : values) value = random_float(random, -46, 46);
    values[5] = -INFINITY;
    const Tensor input = tensor_of(DType::f32, {75, length}, values);
    for (const bool takes_log : {false, true}) {
      const Tensor all = run_everywhere(softmax(DType::f32, -1, takes_log), {input}, DType::f32);
      for (int64_t row = 0; row < 75; row += 5) {
        expect_values(run_everywhere(softmax(DType::f32, -1, takes_log), {input[row]}, DType::f32),
                      values_of(all[row]));
      }
    }
  }
}

TEST(Softmax, KeepsSubnormalResults) {
  for (const double gap : {85.0, 86.5, 88.0, 100.0}) {
    std::vector<double> values(64, -gap);
    values[0] = 0;
    const Tensor output =
        run_everywhere(softmax(DType::f32, 0), {tensor_of(DType::f32, {64}, values)}, DType::f32);
    EXPECT_NEAR(values_of(output)[1], std::exp(-gap), 1e-6 * std::exp(-gap) + 0x1p-149);
  }
}

TEST(Softmax, AColumnDoesNotDependOnItsNeighbours) {
  Random random(2);
  const Tensor input = random_tensor(random, DType::f32, {100, 5});
  const Tensor all = run_everywhere(softmax(DType::f32, 0), {input}, DType::f32);
  expect_values(run_everywhere(softmax(DType::f32, 0), {input.slice(1, 2, 3)}, DType::f32),
                values_of(all.select(1, 2)));
}

TEST(Softmax, RefusesBadInput) {
  expect_error([] { ops::prepare_softmax({DType::u8}); }, "must be f32 or f64");
  expect_error(
      [] {
        ops::prepare_softmax({.axis = 2})->reshape(std::vector<Shape>{{3, 4}});
      },
      "axis 2");
}

}  // namespace
}  // namespace lowbit::test
