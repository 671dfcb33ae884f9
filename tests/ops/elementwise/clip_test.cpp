#include "ops/elementwise/clip.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "support/reference.h"
#include "tensor/dtype.h"

namespace lowbit::test {
namespace {

using Limit = std::optional<double>;

PrepareFunction clip(DType type, Limit low, Limit high) {
  ops::ClipSpec spec = {type};
  if (low) spec.min = tensor_of(type, {}, {*low});
  if (high) spec.max = tensor_of(type, {1}, {*high});
  return [=](const kernels::Table& table) { return ops::prepare_clip(spec, table); };
}

Tensor clip_real(const Encoding& encoding, ops::Bounds bounds, const std::vector<double>& values) {
  return run_everywhere(
      [&](const kernels::Table& table) { return ops::prepare_clip(encoding, bounds, table); },
      {tensor_of(encoding.type, {std::ssize(values)}, values)}, encoding.type);
}

TEST(Clip, ClampsEveryType) {
  Random random(1);
  for (const DType type : {DType::f32, DType::u8, DType::s8, DType::s16, DType::s32}) {
    const double low = is_float(type) ? -0.5 : type == DType::u8 ? 20 : -20;
    const double high = is_float(type) ? 0.25 : type == DType::u8 ? 200 : 100;
    for (const int64_t size : {0, 1, 15, 64, 131, 70001}) {
      const Tensor input = random_tensor(random, type, {size});
      std::vector<double> expected = values_of(input);
      for (double& value : expected) value = std::clamp(value, low, high);
      const Tensor output = run_everywhere(clip(type, low, high), {input}, type);
      expect_values(output, expected);
      expect_in_place(clip(type, low, high), {input}, 0, output);
    }
  }
}

TEST(Clip, KeepsNanAndLeavesMissingLimitsOpen) {
  const DType type = DType::f32;
  const Tensor input = tensor_of(type, {4}, {NAN, -INFINITY, INFINITY, 1});
  expect_values(run_everywhere(clip(type, 0, {}), {input}, type), {NAN, 0, INFINITY, 1});
  expect_values(run_everywhere(clip(type, {}, 0), {input}, type), {NAN, -INFINITY, 0, 0});
}

TEST(Clip, CrossedLimitsGiveTheMaximum) {
  for (const DType type : {DType::f32, DType::s8, DType::s64}) {
    expect_values(run_everywhere(clip(type, 2, 1), {tensor_of(type, {3}, {-2, 1, 6})}, type),
                  {1, 1, 1});
  }
}

TEST(Clip, LimitsOf64BitsAreExact) {
  int64_t limit = INT64_MAX - 1;
  int64_t value = INT64_MAX;
  const ops::ClipSpec spec = {.type = DType::s64, .max = Tensor::wrap(&limit, DType::s64, {})};
  const Tensor output = run_everywhere([&](const auto& table) { return prepare_clip(spec, table); },
                                       {Tensor::wrap(&value, DType::s64, {})}, DType::s64);
  EXPECT_EQ(*output.data<int64_t>(), limit);
}

TEST(Clip, RealLimitsAreQuantized) {
  expect_values(clip_real({DType::u8, 0.5F, 100}, {0, 6}, {0, 99, 105, 255}), {100, 100, 105, 112});
  expect_values(clip_real({DType::s8, 0.1F, -5}, {.min = 0}, {-128, -4, 127}), {-5, -4, 127});
  expect_values(clip_real({DType::s64}, {.min = 0}, {-7, 0x1p62}), {0, 0x1p62});
  expect_values(clip_real({DType::f32}, {0, 6}, {-1, 2.5, 7}), {0, 2.5, 6});
}

TEST(Clip, RefusesBadInput) {
  const Tensor pair = tensor_of(DType::f32, {2}, {0, 1});
  expect_error([&] { ops::prepare_clip({DType::f32, pair}); }, "must be one element");
  expect_error([&] { ops::prepare_clip({DType::u8, {}, pair[0]}); }, "the maximum is f32");
  expect_error([] { ops::prepare_clip({DType::u4}); }, "no arithmetic on u4");
  expect_error([] { ops::prepare_clip({DType::u8, -1}, {0, 1}); }, "must be positive");
}

}  // namespace
}  // namespace lowbit::test
