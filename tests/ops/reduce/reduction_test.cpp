#include "ops/reduce/reduction.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "support/reference.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::test {
namespace {

using Axes = std::vector<int64_t>;
constexpr Reduce kFunctions[] = {Reduce::sum, Reduce::mean, Reduce::min, Reduce::max};

Tensor reduce(Reduce function, const ReductionOptions& options, const Tensor& input) {
  return run_everywhere(
      [&](const auto& table) { return ops::prepare_reduction(function, options, table); }, {input},
      options.output.value_or(options.input).type);
}

Axes axes_of(unsigned mask) {
  Axes axes;
  for (int64_t axis = 0; mask >> axis != 0; ++axis) {
    if ((mask >> axis & 1) != 0) axes.push_back(axis);
  }
  return axes;
}

/// The stored values that make each result, summed up in float64.
struct Group {
  double count = 0;
  double sum = 0;
  double magnitude = 0;
  double min = INFINITY;
  double max = -INFINITY;
};

std::vector<Group> group(const Tensor& input, const Shape& kept_shape) {
  const std::vector<double> values = values_of(input);
  std::vector<Group> groups(static_cast<size_t>(element_count(kept_shape)));
  auto value = values.begin();
  for_each_index(input.shape(), [&](const Index& index) {
    Group& to = groups[position_of(index, kept_shape)];
    to = {to.count + 1, to.sum + *value, to.magnitude + std::abs(*value), std::min(to.min, *value),
          std::max(to.max, *value)};
    ++value;
  });
  return groups;
}

double exact_result(Reduce function, const Group& group, const Encoding& from, const Encoding& to) {
  const bool sums = function == Reduce::sum || function == Reduce::mean;
  const double divisor = function == Reduce::mean ? group.count : 1;
  const double extreme = function == Reduce::min ? group.min : group.max;
  if (is_float(from.type)) return sums ? group.sum / divisor : extreme;
  if (!sums) {
    return encode_level(static_cast<float>(extreme - from.zero_point) * from.scale * (1 / to.scale),
                        to);
  }
  const float factor = from.scale * static_cast<float>(1 / divisor) / to.scale;
  return encode_level(static_cast<float>(group.sum - group.count * from.zero_point) * factor, to);
}

/// Checks all four functions, with both spellings of the axes.
void check_reductions(const Tensor& input, const Axes& axes, const Encoding& from,
                      const Encoding& to) {
  SCOPED_TRACE(text(input.shape(), " over ", axes));
  Shape kept_shape = input.shape();
  Axes negative;
  for (const int64_t axis : axes) {
    kept_shape[static_cast<size_t>(axis)] = 1;
    negative.insert(negative.begin(), axis - input.rank());
  }
  const std::vector<Group> groups = group(input, kept_shape);
  for (const Reduce function : kFunctions) {
    // A sum's output needs a coarser scale, or nearly every result would saturate.
    Encoding output = to;
    if (function == Reduce::sum && is_8_bit(to.type)) {
      output.scale *= std::sqrt(static_cast<float>(groups[0].count));
    }
    const Tensor result = reduce(function, {axes, true, from, output}, input);
    ASSERT_EQ(result.shape(), kept_shape);
    const std::vector<double> values = values_of(result);
    for (size_t i = 0; i < groups.size(); ++i) {
      const double expected = exact_result(function, groups[i], from, output);
      double tolerance = 0;
      if (is_float(from.type) && (function == Reduce::sum || function == Reduce::mean)) {
        tolerance = 5e-7 * groups[i].magnitude / (function == Reduce::mean ? groups[i].count : 1);
        if (from.type == DType::f16) tolerance += 0x1p-11 * std::abs(expected) + 0x1p-25;
      }
      ASSERT_NEAR(values[i], expected, tolerance) << static_cast<int>(function) << " at " << i;
    }
    const Tensor squeezed = Reduction(function, {negative, false, from, output})(input);
    EXPECT_EQ(squeezed.rank(), input.rank() - std::ssize(axes));
    expect_values(squeezed, values);
  }
}

void sweep(const Encoding& from, const Encoding& to) {
  Random random(1);
  Shape shape;
  for (const int64_t size : {2, 3, 5, 7, 11, 13}) {
    shape.push_back(size);
    const Tensor input = random_tensor(random, from.type, shape);
    for (unsigned mask = 1; mask < 1U << shape.size(); ++mask) {
      check_reductions(input, axes_of(mask), from, to);
    }
  }
}

TEST(Reduction, EveryAxisSetInF32) { sweep({DType::f32}, {DType::f32}); }
TEST(Reduction, EveryAxisSetInF16) { sweep({DType::f16}, {DType::f16}); }
TEST(Reduction, EveryAxisSetInU8) { sweep({DType::u8, 0.5F, 127}, {DType::u8, 0.75F, 100}); }
TEST(Reduction, EveryAxisSetInS8) { sweep({DType::s8, 0.3F, -1}, {DType::s8, 0.4F, 9}); }

TEST(Reduction, RandomShapesUpToRankEight) {
  Random random(2);
  for (size_t trial = 0; trial < 64; ++trial) {
    Shape shape(trial % 8 + 1);
    for (int64_t& size : shape) size = random_int(random, 1, 3);
    shape[random() % shape.size()] = random_int(random, 1, 3000 >> shape.size());
    const Axes axes =
        axes_of(static_cast<unsigned>(random_int(random, 1, (1 << shape.size()) - 1)));
    const bool quantized = trial / 8 % 2 == 0;
    const Encoding from = quantized ? Encoding{DType::u8, 0.1F, 128} : Encoding{};
    check_reductions(random_tensor(random, from.type, shape), axes, from,
                     quantized ? Encoding{DType::s8, 0.1F, 3} : from);
  }
}

// Odd lengths put the rows at every alignment, which the order of a long row's sum must not follow.
TEST(Reduction, LongRowsAroundEachCut) {
  Random random(6);
  for (const int64_t length : {511, 512, 513, 577, 2048, 2559, 2560, 4607, 4609}) {
    for (const Encoding& encoding : {Encoding{}, Encoding{DType::u8, 0.1F, 128}}) {
      check_reductions(random_tensor(random, encoding.type, {5, length}), {1}, encoding, encoding);
    }
    const Tensor row = random_tensor(random, DType::f32, {length});
    const Tensor copies = Tensor::wrap(row.raw_data(), DType::f32, {16, length}, {0, 1});
    expect_values(reduce(Reduce::sum, {.axes = {1}}, copies),
                  std::vector<double>(16, Reduction(Reduce::sum)(row).item()));
  }
}

TEST(Reduction, ShapesLargeEnoughForThreads) {
  Random random(3);
  const Encoding from = {DType::s8, 0.1F, 0};
  for (const unsigned mask : {1U, 2U, 4U, 5U, 7U}) {
    check_reductions(random_tensor(random, from.type, {3, 49, 2100}), axes_of(mask), from,
                     {DType::u8, 0.05F, 128});
  }
}

TEST(Reduction, ARowDoesNotDependOnItsBatch) {
  Random random(4);
  const Tensor input = random_tensor(random, DType::f32, {50, 19, 70});
  for (int batch_axis = 0; batch_axis < 3; ++batch_axis) {
    const Reduction sum(Reduce::sum, {.axes = axes_of(7U & ~(1U << batch_axis))});
    const Tensor all = sum(input);
    for (const int64_t rows : {1, 2, 17}) {
      expect_values(sum(input.slice(batch_axis, 1, 1 + rows)),
                    values_of(all.slice(0, 1, 1 + rows)));
    }
  }
}

TEST(Reduction, TenMillionPositiveValuesStayAccurate) {
  constexpr int64_t kCount = 10'000'000;
  Random random(5);
  ThreadPool pool(2);
  const Tensor input = Tensor::empty(DType::f32, {kCount});
  float* values = input.data<float>();
  // In the last two, each small value is just too small to change a sum that starts with a large
  // one.
  const std::function<float(int64_t)> patterns[] = {
      [&](int64_t) { return random_float(random, 0, 1); }, [](int64_t) { return 0.1F; },
      [](int64_t i) { return i % 640 < 16 ? 1 : 0x1p-24F; },
      [](int64_t i) { return i % 2048 < 64 ? 1 : 0x1p-24F; }};
  for (const auto& pattern : patterns) {
    double sums[2] = {};
    for (int64_t i = 0; i < kCount; ++i) sums[i % 2] += values[i] = pattern(i);
    const double total = sums[0] + sums[1];
    expect_near(Reduction(Reduce::sum)(input, pool), {total}, 3e-6);
    expect_near(Reduction(Reduce::mean, {.axes = {0}})(input.reshape({kCount, 1}), pool),
                {total / kCount}, 3e-6);
    expect_near(Reduction(Reduce::sum, {.axes = {0}})(input.reshape({-1, 2}), pool),
                {sums[0], sums[1]}, 3e-6);
    expect_near(Reduction(Reduce::sum, {.axes = {0, 2}})(input.reshape({-1, 1, 5}), pool), {total},
                3e-6);
  }
}

TEST(Reduction, IntegerSumsPassThirtyTwoBits) {
  constexpr int64_t kCount = 20'000'000;
  const Tensor input = Tensor::empty(DType::u8, {kCount});
  std::fill_n(input.data<uint8_t>(), kCount, 255);
  const Encoding from = {DType::u8, 1, 0};
  expect_values(Reduction(Reduce::sum, {.input = from, .output = {{DType::u8, 1e8F, 0}}})(input),
                {51});
  expect_values(Reduction(Reduce::mean, {.axes = {0}, .input = from})(input.reshape({-1, 2})),
                {255, 255});
  // The zero point cancels all but 3 of a sum that no float holds.
  input.data<uint8_t>()[12345] = 252;
  expect_values(
      Reduction(Reduce::sum, {.input = {DType::u8, 1, 255}, .output = {{DType::s8}}})(input), {-3});
}

TEST(Reduction, HalvesAreSummedAsFloats) {
  const Tensor ones = tensor_of(DType::f16, {4096}, std::vector<double>(4096, 1));
  expect_values(reduce(Reduce::sum, {.input = {DType::f16}}, ones), {4096});
}

TEST(Reduction, OfNothing) {
  const Tensor sum = reduce(Reduce::sum, {.keep_dims = true}, Tensor::empty(DType::f32, {0}));
  EXPECT_EQ(sum.shape(), Shape{1});
  expect_values(sum, {0});
  const double floats[] = {0, NAN, INFINITY, -INFINITY};
  const double bytes[] = {5, 5, 127, -128};
  for (size_t i = 0; i < 4; ++i) {
    expect_values(reduce(kFunctions[i], {.axes = {1}}, Tensor::empty(DType::f32, {70, 0})),
                  std::vector<double>(70, floats[i]));
    expect_values(
        reduce(kFunctions[i], {.input = {DType::s8, 2, 5}}, Tensor::empty(DType::s8, {0})),
        {bytes[i]});
    EXPECT_EQ(reduce(kFunctions[i], {.axes = {0}}, Tensor::empty(DType::f32, {2, 0})).shape(),
              Shape{0});
    expect_values(reduce(kFunctions[i], {}, tensor_of(DType::f32, {}, {7})), {7});
  }
}

TEST(Reduction, NanAndSignedZeroCountWhereverTheyLie) {
  constexpr int64_t kSize = 45;
  const auto diagonal = [](double on, double off) {
    std::vector<double> values(kSize * kSize, off);
    for (size_t i = 0; i < values.size(); i += kSize + 1) values[i] = on;
    return tensor_of(DType::f32, {kSize, kSize}, values);
  };
  for (const int64_t axis : {0, 1}) {
    for (const Reduce function : kFunctions) {
      for (const double nan : {NAN, -NAN}) {
        expect_values(reduce(function, {.axes = {axis}}, diagonal(nan, 1)),
                      std::vector<double>(kSize, NAN));
      }
    }
    for (const double zero : values_of(reduce(Reduce::min, {.axes = {axis}}, diagonal(-0.0, 0)))) {
      EXPECT_TRUE(zero == 0 && std::signbit(zero));
    }
    for (const double zero : values_of(reduce(Reduce::max, {.axes = {axis}}, diagonal(0, -0.0)))) {
      EXPECT_TRUE(zero == 0 && !std::signbit(zero));
    }
  }
}

TEST(Reduction, ANanDoesNotReachItsNeighbours) {
  const Tensor input = tensor_of(DType::f32, {3, 2}, {1, 2, NAN, INFINITY, 3, 4});
  expect_values(reduce(Reduce::sum, {.axes = {1}}, input), {3, NAN, 7});
  expect_values(reduce(Reduce::max, {.axes = {1}}, input), {2, NAN, 4});
  expect_values(reduce(Reduce::min, {.axes = {0}}, input), {NAN, 2});
}

TEST(Reduction, RefusesBadInput) {
  const auto sum = [](const ReductionOptions& options) { return Reduction(Reduce::sum, options); };
  expect_error([&] { sum({.axes = {1, 0, 1}}); }, "Reduction: axis 1 is repeated in [1, 0, 1]");
  expect_error([&] { sum({.axes = {1, -1}}).reshape({2, 3}); }, "axis 1 is repeated in [1, -1]");
  expect_error([&] { sum({.axes = {-3}}).reshape({2, 3}); }, "axis -3");
  expect_error([&] { sum({.input = {DType::s32}}); }, "must be f32, f16, u8 or s8");
  expect_error([&] { sum({.input = {DType::u8}, .output = Encoding{}}); }, "cannot be f32");
  expect_error([&] { sum({.input = {DType::u8, 1, 256}}); }, "the zero point of the input is 256");
  for (const float scale : {0.0F, -1.0F, NAN}) {
    expect_error(
        [&] {
          sum({.input = {DType::u8}, .output = {{DType::u8, scale}}});
        },
        "the scale of the output");
  }
  expect_error([&] { sum({.axes = {0}}).reshape({0, INT64_MAX, INT64_MAX}); }, "too many");
}

TEST(Reduction, APlanReportsAndChecksItsWorkspace) {
  const Tensor input = tensor_of(DType::f32, {1000, 3}, std::vector<double>(3000, 2));
  const Plan plan = Reduction(Reduce::mean, {.axes = {0}}).reshape(input.shape());
  const Tensor output = Tensor::empty(DType::f32, plan.output_shape());
  const AlignedBuffer workspace(plan.workspace_size());
  EXPECT_EQ(plan.workspace_alignment(), 64U);
  expect_error(
      [&] {
        plan.run(input, output, {workspace.data(), workspace.size() - 1});
      },
      "the workspace has");
  plan.run(input, output, {workspace.data(), workspace.size()});
  expect_values(output, {2, 2, 2});
}

}  // namespace
}  // namespace lowbit::test
