#include "ops/image/interpolation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ops/copy/remap.h"
#include "ops/image/sampling.h"
#include "support/reference.h"
#include "support/steps.h"
#include "tensor/dtype.h"

namespace lowbit::test {
namespace {

// Of one image [height, width, channels] whose edges repeat.
double bilinear(const std::vector<double>& image, const Shape& shape, double y, double x,
                int64_t channel) {
  const auto at = [&](double row, double column) {
    return image[position_of({std::clamp<int64_t>(std::llround(row), 0, shape[0] - 1),
                              std::clamp<int64_t>(std::llround(column), 0, shape[1] - 1), channel},
                             shape)];
  };
  const double top = std::floor(y);
  const double left = std::floor(x);
  return std::lerp(std::lerp(at(top, left), at(top, left + 1), x - left),
                   std::lerp(at(top + 1, left), at(top + 1, left + 1), x - left), y - top);
}

// Eighths keep the sums of 8-bit values exact.
std::vector<double> random_positions(Random& random, size_t count, int64_t length) {
  std::vector<double> positions(count);
  for (double& at : positions) at = static_cast<double>(random_int(random, -4, 8 * length - 4)) / 8;
  return positions;
}

void check_interpolation(Random& random, const Encoding& from, const Encoding& to,
                         const Shape& shape) {
  const Tensor input = random_tensor(random, from.type, shape);
  const std::vector<ops::InterpolatedAxis> axes = {
      {random_positions(random, 23, shape[0])}, {random_positions(random, 67, shape[1])}, {}};
  const Tensor output = run_step(
      [&](std::span<const Shape> shapes, const kernels::Table& table) {
        return ops::interpolation_step({from, to}, shapes[0], axes, table);
      },
      {input}, to.type);
  const std::vector<double> image = values_of(input);
  std::vector<double> expected;
  for_each_index({23, 67, shape[2]}, [&](const Index& index) {
    const double blend = bilinear(image, shape, axes[0].positions[static_cast<size_t>(index[0])],
                                  axes[1].positions[static_cast<size_t>(index[1])], index[2]);
    const double level = (blend - from.zero_point) * from.scale / to.scale;
    expected.push_back(is_float(to.type) ? level : encode_level(static_cast<float>(level), to));
  });
  expect_near(output, expected, 0, 3e-7);
}

TEST(Interpolation, BlendsEveryTypeAndChannelCount) {
  Random random(1);
  const Encoding u8{DType::u8, 0.5F, 100};
  const Encoding s8{DType::s8, 0.25F, -7};
  for (const int64_t channels : {1, 3, 5, 16, 83}) {
    const Shape shape = {4, 9, channels};
    check_interpolation(random, {DType::f32}, {DType::f32}, shape);
    check_interpolation(random, u8, s8, shape);
    check_interpolation(random, s8, u8, shape);
    check_interpolation(random, u8, {DType::f32}, shape);
  }
}

TEST(Remap, CopiesAndFillsRowsOnAnyThread) {
  Random random(2);
  const Shape shape = {40, 50, 9};
  const Shape doubled = {82, 102, 9};
  const auto source = [&](size_t axis, int64_t index) {
    if (axis == 2) return index;
    return index < 2 * shape[axis] ? index / 2 : ops::kFilled;
  };
  const Tensor input = random_tensor(random, DType::f32, shape);
  const Tensor output = run_step(
      [&](std::span<const Shape> shapes, const kernels::Table&) {
        return ops::remap_step(DType::f32, shapes[0], doubled, source,
                               ops::Fill(tensor_of(DType::f32, {}, {1.5})));
      },
      {input}, DType::f32);
  const std::vector<double> values = values_of(input);
  std::vector<double> expected;
  for_each_index(doubled, [&](const Index& at) {
    expected.push_back(at[0] < 80 && at[1] < 100
                           ? values[position_of({at[0] / 2, at[1] / 2, at[2]}, shape)]
                           : 1.5);
  });
  expect_values(output, expected);
}

TEST(RoiAlign, AveragesTheSamplesOfEachBin) {
  Random random(3);
  const Shape shape = {6, 7, 83};
  const Tensor image = random_tensor(random, DType::f32, {1, 6, 7, 83});
  const Tensor output = run_step(
      [](std::span<const Shape> shapes, const kernels::Table& table) {
        return ops::roi_align_step(DType::f32, {{10, 2, 1}, 2, false, false}, shapes, table);
      },
      {image, tensor_of(DType::f32, {1, 4}, {0, 1, 7, 6}), tensor_of(DType::s64, {1}, {0})},
      DType::f32);
  const std::vector<double> values = values_of(image);
  std::vector<double> expected;
  for_each_index({10, 2, 83}, [&](const Index& bin) {
    double sum = 0;
    for (const double y : {0.25, 0.75}) {
      for (const double x : {0.25, 0.75}) {
        sum += bilinear(values, shape, 1 + (static_cast<double>(bin[0]) + y) / 2,
                        (static_cast<double>(bin[1]) + x) * 3.5, bin[2]);
      }
    }
    expected.push_back(sum / 4);
  });
  expect_near(output, expected, 0, 1e-6);
}

}  // namespace
}  // namespace lowbit::test
