#include "ops/image/pooling.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/fallback/pooling.h"
#include "support/reference.h"
#include "tensor/dtype.h"

namespace lowbit::test {
namespace {

constexpr DType kTypes[] = {DType::f32, DType::u8, DType::s8};

Tensor max_pool(const ops::Window& window, const Tensor& input) {
  return run_everywhere(
      [&](const auto& table) {
        return ops::prepare_max_pool({window, input.dtype()}, table);
      },
      {input}, input.dtype());
}

Tensor average_pool(const ops::AveragePoolSpec& spec, const Tensor& input) {
  return run_everywhere([&](const auto& table) { return ops::prepare_average_pool(spec, table); },
                        {input}, spec.output.type);
}

/// Gets the values under a window, and how many of its cells lie in the input or its padding.
using WindowFunction = std::function<double(const std::vector<double>&, int padded_cells)>;

/// `window` must spell out all its lists.
std::vector<double> reference(const ops::Window& window, const Tensor& input, const Shape& output,
                              const WindowFunction& function) {
  const std::vector<double> values = values_of(input);
  const size_t rank = window.kernel.size();
  std::vector<double> results;
  for_each_index(output, [&](const Index& index) {
    std::vector<double> covered;
    int padded_cells = 0;
    Index cell = index;
    for_each_index(window.kernel, [&](const Index& tap) {
      bool inside = true;
      bool padded = true;
      for (size_t axis = 0; axis < rank; ++axis) {
        const int64_t at = index[axis + 1] * window.strides[axis] +
                           tap[axis] * window.dilations[axis] - window.padding[axis];
        inside = inside && at >= 0 && at < input.shape()[axis + 1];
        padded = padded && at < input.shape()[axis + 1] + window.padding[rank + axis];
        cell[axis + 1] = at;
      }
      padded_cells += padded ? 1 : 0;
      if (inside) covered.push_back(values[position_of(cell, input.shape())]);
    });
    results.push_back(function(covered, padded_cells));
  });
  return results;
}

struct Case {
  ops::Window window;
  Shape shape;
};

std::vector<Case> cases(Random& random) {
  std::vector<Case> all = {{{{3, 3}, {2, 2}, {1, 1}, {1, 1, 1, 1}}, {1, 30, 38, 64}},
                           {{{2}, {1}, {1}, {0, 0}}, {0, 4, 3}},
                           {{{2}, {1}, {1}, {0, 0}}, {2, 4, 0}}};
  for (size_t i = 0; i < 45; ++i) {
    Case next = {{.ceil_mode = random() % 2 == 0}, {random_int(random, 1, 2)}};
    const size_t rank = i % 3 + 1;
    for (size_t axis = 0; axis < rank; ++axis) {
      next.window.kernel.push_back(random_int(random, 1, 3));
      next.window.strides.push_back(random_int(random, 1, 3));
      next.window.dilations.push_back(random_int(random, 1, 2));
      next.shape.push_back(random_int(random, 5, axis + 1 == rank ? 16 : 6));
    }
    for (size_t side = 0; side < 2 * rank; ++side) {
      next.window.padding.push_back(random_int(random, 0, 2));
    }
    next.shape.push_back(random_int(random, 1, rank == 1 ? 140 : rank == 2 ? 35 : 5));
    all.push_back(next);
  }
  return all;
}

TEST(MaxPool, MatchesPlainLoops) {
  Random random(1);
  for (const DType type : kTypes) {
    const double least = is_float(type) ? -INFINITY : static_cast<double>(range_of(type).min);
    for (const auto& [window, shape] : cases(random)) {
      const Tensor input = random_tensor(random, type, shape);
      const Tensor output = max_pool(window, input);
      expect_values(output, reference(window, input, output.shape(), [&](const auto& values, int) {
                      return values.empty() ? least
                                            : *std::max_element(values.begin(), values.end());
                    }));
    }
  }
}

TEST(MaxPool, PropagatesNanAndPrefersPositiveZero) {
  const DType type = DType::f32;
  const Tensor output =
      max_pool({.kernel = {2}, .strides = {2}},
               tensor_of(type, {1, 10, 1}, {NAN, 1, 1, NAN, -0.0, 0, 0, -0.0, -0.0, -1}));
  expect_values(output, {NAN, NAN, 0, 0, 0});
  const std::vector<double> values = values_of(output);
  EXPECT_FALSE(std::signbit(values[2]) || std::signbit(values[3]));
  EXPECT_TRUE(std::signbit(values[4]));
}

TEST(AveragePool, FloatsMatchFloat64) {
  Random random(2);
  const DType type = DType::f32;
  for (const auto& [window, shape] : cases(random)) {
    const bool counts_padding = random() % 2 == 0;
    const Tensor input = random_tensor(random, type, shape);
    const Tensor output = average_pool({window, {type}, {type}, counts_padding}, input);
    const auto mean = [&](const std::vector<double>& values, int padded_cells) {
      const auto count = static_cast<double>(counts_padding ? padded_cells : std::ssize(values));
      return std::accumulate(values.begin(), values.end(), 0.0) / std::max(count, 1.0);
    };
    expect_near(output, reference(window, input, output.shape(), mean), 0, 3e-7);
  }
}

TEST(AveragePool, LongWindowsStayAccurate) {
  const DType type = DType::f32;
  const Tensor input = tensor_of(type, {1, 5004, 3}, std::vector<double>(15012, 0.1));
  expect_values(average_pool({{.kernel = {5000}}, {type}, {type}}, input),
                std::vector<double>(15, 0.1F));
}

TEST(AveragePool, QuantizedResultsAreExact) {
  Random random(3);
  const Encoding encodings[] = {{DType::u8, 0.05F, 131},
                                {DType::s8, 0.02F, -7},
                                {DType::u8, 0.1F, 0},
                                {DType::s8, 0.1F, 127}};
  for (const Encoding& from : encodings) {
    for (const auto& [window, shape] : cases(random)) {
      const Encoding& to = encodings[random() % 4];
      const bool counts_padding = random() % 2 == 0;
      const Tensor input = random_tensor(random, from.type, shape);
      const Tensor output = average_pool({window, from, to, counts_padding}, input);
      const auto mean = [&](const std::vector<double>& values, int padded_cells) {
        double sum = 0;
        for (const double value : values) sum += value - from.zero_point;
        const auto count = static_cast<double>(counts_padding ? padded_cells : std::ssize(values));
        const float factor = from.scale * static_cast<float>(1 / std::max(count, 1.0)) / to.scale;
        return encode_level(static_cast<float>(sum) * factor, to);
      };
      expect_values(output, reference(window, input, output.shape(), mean));
    }
  }
}

TEST(AveragePool, TheOverhangOfCeilModeIsNotCounted) {
  const ops::AveragePoolSpec spec = {.window = {.kernel = {2}, .strides = {2}, .ceil_mode = true},
                                     .count_include_pad = true};
  expect_values(average_pool(spec, tensor_of(DType::f32, {1, 5, 1}, {1, 2, 3, 4, 5})),
                {1.5, 3.5, 5});
}

TEST(Pooling, RefusesBadInput) {
  const ops::Window window = {.kernel = {3, 3}};
  const Encoding u8 = {DType::u8};
  expect_error([&] { ops::prepare_max_pool({window, DType::s32}); }, "f32, u8 or s8");
  expect_error([&] { ops::prepare_average_pool({window, u8, {}}); }, "cannot be f32");
  expect_error([&] { ops::prepare_average_pool({{.kernel = {4096, 4096}}, u8, u8}); }, "more than");
  expect_error(
      [&] {
        ops::prepare_max_pool({window})->reshape(std::vector<Shape>{{1, 2, 5, 1}});
      },
      "the window spans 3");
}

TEST(FallbackPool, TakesTapsAsFarApartAsSizesAllow) {
  constexpr int64_t kFar = (int64_t{1} << 62) + 5;
  const ops::Window window = {.kernel = {2}, .dilations = {kFar}, .padding = {kFar, 0}};
  const ops::Step step =
      ops::fallback_pool_step(ops::FallbackPool::max, ops::resolve_window(window, {1, 2, 1}), 0);
  const std::vector<double> input = {3, -4};
  std::vector<double> output(2);
  const void* from = input.data();
  void* to = output.data();
  step.run({{&from, 1}, {&to, 1}}, calling_thread());
  EXPECT_EQ(output, input);
}

}  // namespace
}  // namespace lowbit::test
