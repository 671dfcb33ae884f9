#include "ops/elementwise/channel_affine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "support/reference.h"

namespace lowbit::test {
namespace {

void expect_affine(const Tensor& output, const Tensor& input, const Tensor& scale,
                   const Tensor& bias, const ChannelAffineOptions& options) {
  const std::vector<double> scales = values_of(scale);
  const std::vector<double> biases = values_of(bias);
  std::vector<double> expected = values_of(input);
  for (size_t i = 0; i < expected.size(); ++i) {
    const size_t channel = i % scales.size();
    expected[i] = std::clamp<double>(expected[i] * scales[channel] + biases[channel], options.min,
                                     options.max);
  }
  const bool half = options.type == DType::f16;
  expect_near(output, expected, half ? 4.9e-4 : 1e-7, half ? 0x1p-25 : 0);
}

TEST(ChannelAffine, AnyRowsAndChannels) {
  Random random(1);
  for (const DType type : {DType::f32, DType::f16}) {
    for (const int64_t channels : {0, 1, 3, 8, 15, 16, 17, 40, 64, 127, 131}) {
      for (const int64_t rows : {0, 1, 5, 37, 600}) {
        const Tensor scale = random_tensor(random, type, {channels});
        const Tensor bias = random_tensor(random, DType::f32, {2 * channels}).slice(0, 0, 999, 2);
        const Tensor input = random_tensor(random, type, {1, rows, channels});
        ChannelAffineOptions options = {type};
        if (random() % 2 == 0) options = {type, -0.5F, 0.75F};
        const auto prepare = [&](const kernels::Table& table) {
          return ops::prepare_channel_affine(scale, bias, options, table);
        };
        const Tensor output = run_everywhere(prepare, {input}, type);
        expect_affine(output, input, scale, bias, options);
        expect_in_place(prepare, {input}, 0, output);
      }
    }
  }
}

TEST(ChannelAffine, StridedRowsLeaveTheirGapsUntouched) {
  Random random(2);
  ThreadPool pool(3);
  for (const DType type : {DType::f32, DType::f16}) {
    for (const int64_t channels : {1, 3, 16, 37}) {
      const Tensor scale = random_tensor(random, type, {channels});
      const Tensor bias = random_tensor(random, type, {channels});
      const ChannelAffine affine(scale, bias, {.type = type});
      const Tensor input = random_tensor(random, type, {2, 500, channels + 5}).slice(2, 5, 99);
      const Tensor whole = random_tensor(random, type, {2, 500, channels + 2});
      const std::vector<double> gaps = values_of(whole.slice(2, 0, 99, channels + 1));
      const Tensor output = whole.slice(2, 1, -1);
      affine.run(input, output, pool);
      expect_affine(output, input, scale, bias, {.type = type});

      const Tensor before = output.clone();
      affine.run(output, output, pool);
      expect_affine(output, before, scale, bias, {.type = type});
      expect_values(whole.slice(2, 0, 99, channels + 1), gaps);
    }
  }
}

TEST(ChannelAffine, RowsMayRunBackwardsOrInterleave) {
  const ChannelAffine affine(tensor_of(DType::f32, {2}, {2, -1}),
                             tensor_of(DType::f32, {2}, {0, 10}));
  const Tensor both = tensor_of(DType::f32, {2, 4}, {1, 2, 0, 0, 3, 4, 0, 0});
  affine.run(both.slice(1, 0, 2), both.slice(1, 2, 4));
  expect_values(both, {1, 2, 2, 8, 3, 4, 6, 6});
  const Tensor output = Tensor::empty(DType::f32, {2, 2});
  affine.run(Tensor::wrap(both.data<float>() + 4, DType::f32, {2, 2}, {-4, 1}), output);
  expect_values(output, {6, 6, 2, 8});
}

TEST(ChannelAffine, EqualLimitsFixAllButNan) {
  const Tensor one = tensor_of(DType::f32, {1}, {1});
  const ChannelAffine affine(one, one, {.min = 3, .max = 3});
  expect_values(affine(tensor_of(DType::f32, {3, 1}, {-9, INFINITY, NAN})), {3, 3, NAN});
}

TEST(ChannelAffine, RefusesBadInput) {
  const Tensor weights = tensor_of(DType::f32, {2}, {1, 2});
  expect_error([&] { ChannelAffine(weights, weights.slice(0, 0, 1)); }, "vectors of one length");
  expect_error([&] { ChannelAffine(weights, Tensor::empty(DType::u8, {2})); }, "the bias u8");
  expect_error([&] { ChannelAffine(weights, weights, {.type = DType::u8}); }, "f32 or f16");
  expect_error([&] { ChannelAffine(weights, weights, {.min = 1, .max = 0}); }, "is empty");
  expect_error([&] { ChannelAffine(weights, weights, {.min = NAN}); }, "is empty");

  const ChannelAffine affine(weights, weights);
  const Tensor square = Tensor::empty(DType::f32, {2, 2});
  const Tensor wide = Tensor::empty(DType::f32, {2, 3});
  const Tensor uneven = Tensor::empty(DType::f32, {2, 3, 2}).slice(1, 0, 2);
  expect_error([&] { affine(wide); }, "ChannelAffine: the input has shape [2, 3]");
  expect_error([&] { affine.run(square, wide); }, "the output has shape [2, 3]");
  expect_error([&] { affine.run(square, Tensor::empty(DType::f16, {2, 2})); }, "both must be f32");
  expect_error([&] { affine.run(square.permute({1, 0}), square); }, "adjacent channels");
  expect_error([&] { affine.run(uneven, uneven); }, "evenly spaced rows");
  expect_error([&] { affine.run(wide.slice(1, 0, 2), wide.slice(1, 1, 3)); }, "overlap");
  expect_error(
      [&] {
        affine.run(square, Tensor::wrap(wide.raw_data(), DType::f32, {2, 2}, {1, 1}));
      },
      "rows overlap each other");
}

}  // namespace
}  // namespace lowbit::test
