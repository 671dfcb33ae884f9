#include "ops/conv/convolution.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "support/product_reference.h"

namespace lowbit::test {
namespace {

const ops::Window kSame3x3 = {.strides = {1, 1}, .dilations = {1, 1}, .padding = {1, 1, 1, 1}};

// Any rank, kernel, stride, dilation and padding around these channel counts.
ConvolutionCase random_window_case(Random& random, bool is_integer, int64_t groups,
                                   int64_t group_inputs, int64_t group_outputs) {
  const int64_t rank = std::min<int64_t>(random_int(random, 1, 4), random_int(random, 2, 3));
  Shape input = {random_int(random, 1, 2)};
  Shape weights = {groups * group_outputs};
  ops::Window window{.padding = Shape(static_cast<size_t>(2 * rank))};
  const int64_t most_padding = random_int(random, 0, 3);
  for (int64_t& padding : window.padding) padding = random_int(random, 0, most_padding);
  for (int64_t axis = 0; axis < rank; ++axis) {
    weights.push_back(random_int(random, 1, rank == 3 ? 3 : 5));
    window.strides.push_back(std::max<int64_t>(1, random_int(random, -1, 3)));
    window.dilations.push_back(std::max<int64_t>(1, random_int(random, -3, 3)));
    const int64_t uncovered = (weights.back() - 1) * window.dilations.back() + 1 -
                              window.padding[axis] - window.padding[axis + rank];
    input.push_back(std::max<int64_t>(uncovered, 1) + random_int(random, 0, 18 / (rank * rank)));
  }
  input.push_back(groups * group_inputs);
  weights.push_back(group_inputs);
  return random_case(random, is_integer, input, weights, window, groups);
}

class RandomConvolutions : public testing::TestWithParam<bool> {};

TEST_P(RandomConvolutions, DenseAndGrouped) {
  Random random(1);
  for (int round = 0; round < 120; ++round) {
    const int64_t groups = std::max<int64_t>(1, random_int(random, -2, 4));
    const int64_t inputs = random_int(random, 1, 20);
    const int64_t outputs = random_int(random, 1, groups == 1 ? 140 : 20);
    check_convolution(random_window_case(random, GetParam(), groups, inputs, outputs));
  }
}

TEST_P(RandomConvolutions, FewChannelsPerGroup) {
  Random random(2);
  for (int round = 0; round < 80; ++round) {
    const int64_t width = int64_t{2} << round % 4;
    const int64_t groups = random_int(random, 2, 160 / width);
    check_convolution(random_window_case(random, GetParam(), groups, width, width));
  }
}

TEST_P(RandomConvolutions, DepthwiseWithAnyMultiplier) {
  Random random(3);
  for (int round = 0; round < 200; ++round) {
    const int64_t multiplier =
        std::max<int64_t>(1, random_int(random, -8, 5) + 15 * (round % 20 / 19));
    const int64_t channels = random_int(random, 2, multiplier == 1 ? 150 : 20);
    check_convolution(random_window_case(random, GetParam(), channels, 1, multiplier));
  }
}

TEST_P(RandomConvolutions, CommonDepthwiseWindows) {
  Random random(11);
  for (int round = 0; round < 60; ++round) {
    const int64_t kernel = 3 + round / 2 % 6 * 2;
    const int64_t channels = random_int(random, 2, round % 5 == 0 ? 600 : 100);
    const ops::Window window = {
        .strides = Shape(2, 1 + round % 2), .dilations = {1, 1}, .padding = Shape(4, kernel / 2)};
    ConvolutionCase layer = random_case(
        random, GetParam(), {2, random_int(random, 1, 5), random_int(random, 1, 45), channels},
        {channels, kernel, kernel, 1}, window, channels);
    // Symmetric weights, as the interleaved kernel needs them.
    layer.spec.product.weight_zero_points = {layer.weights.dtype() == DType::u8 ? 128 : 0};
    check_convolution(layer);
  }
}

TEST_P(RandomConvolutions, DepthwiseWithAnyStrideAndDilation) {
  Random random(12);
  for (int round = 0; round < 120; ++round) {
    const Shape kernel = {random_int(random, 1, 3), random_int(random, 1, round % 4 == 0 ? 17 : 4)};
    const Shape dilations = {random_int(random, 1, 3),
                             random_int(random, 1, round % 3 == 0 ? 40 : 4)};
    const Shape reach = {(kernel[0] - 1) * dilations[0], (kernel[1] - 1) * dilations[1]};
    const ops::Window window = {.strides = {random_int(random, 1, 2), random_int(random, 1, 6)},
                                .dilations = dilations,
                                .padding = {reach[0], reach[1] / 2, 1, reach[1] - reach[1] / 2}};
    const int64_t channels = random_int(random, 2, 19);
    const int64_t width = random_int(random, 1, round % 10 == 0 ? 1200 : 70);
    check_convolution(random_case(random, GetParam(), {1, 2, width, channels},
                                  {channels, kernel[0], kernel[1], 1}, window, channels));
  }
}

TEST_P(RandomConvolutions, ThreeByThreeInNarrowGroups) {
  Random random(13);
  for (int round = 0; round < 24; ++round) {
    const int64_t width = int64_t{8} << round % 3;
    const int64_t groups = random_int(random, 2, 9);
    ops::Window window = {.strides = {1, 1}, .dilations = {1, 1}, .padding = {0, 0, 0, 0}};
    for (int64_t& padding : window.padding) padding = random_int(random, 0, 2);
    const Shape image = {random_int(random, 1, 2), random_int(random, 3, 8),
                         random_int(random, 3, round == 0 ? 300 : 21), groups * width};
    check_convolution(
        random_case(random, GetParam(), image, {groups * width, 3, 3, width}, window, groups));
  }
}

TEST_P(RandomConvolutions, ManyBoxesAndBlocks) {
  Random random(4);
  const bool is_integer = GetParam();
  const ops::Window strided = {.strides = {2, 2}, .dilations = {1, 1}, .padding = {3, 3, 3, 3}};
  const ops::Window line = {.strides = {1}, .dilations = {2}, .padding = {3, 1}};
  const ops::Window pointwise = {.strides = {1, 1}, .dilations = {1, 1}, .padding = {0, 0, 0, 0}};
  for (int round = 0; round < 2; ++round) {
    check_convolution(random_case(random, is_integer, {2, 47, 53, 3}, {17, 7, 7, 3}, strided, 1));
    check_convolution(random_case(random, is_integer, {1, 3, 450, 5}, {9, 3, 3, 5}, kSame3x3, 1));
    check_convolution(
        random_case(random, is_integer, {1, 3, 4, 1001}, {70, 3, 3, 1001}, kSame3x3, 1));
    check_convolution(random_case(random, is_integer, {2, 999, 6}, {8, 4, 3}, line, 2));
    check_convolution(
        random_case(random, is_integer, {3, 13, 17, 32}, {80, 1, 1, 32}, pointwise, 1));
    check_convolution(
        random_case(random, is_integer, {2, 41, 300, 20}, {20, 3, 3, 1}, kSame3x3, 20));
    check_convolution(
        random_case(random, is_integer, {1, 5, 3, 4500}, {4500, 3, 3, 1}, kSame3x3, 4500));
  }
}

TEST_P(RandomConvolutions, GroupsOfManyChannelsAreStagedWithGaps) {
  Random random(13);
  for (const int64_t width : {4, 16, 32}) {
    check_convolution(
        random_case(random, GetParam(), {1, 3, 5, 512}, {512, 3, 3, width}, kSame3x3, 512 / width));
  }
}

TEST_P(RandomConvolutions, FarApartTapsNeedNoLargeBuffer) {
  Random random(5);
  const int64_t far = 1'000'000;
  const ops::Window window = {
      .strides = {1, 1}, .dilations = {far, far}, .padding = {far, far, far, far}};
  for (const int64_t groups : {1, 2, 8}) {
    check_convolution(
        random_case(random, GetParam(), {1, 4, 5, 8}, {8, 3, 3, 8 / groups}, window, groups));
  }
}

INSTANTIATE_TEST_SUITE_P(, RandomConvolutions, testing::Bool(),
                         [](const auto& test) { return test.param ? "int8" : "float"; });

TEST(Convolution, FloatChainIsCloseToFloat64) {
  Random random(6);
  const Tensor input = random_tensor(random, DType::f32, {1, 3, 3, 500});
  const Tensor weights = random_tensor(random, DType::f32, {1, 3, 3, 500});
  const Tensor output = run_everywhere(
      [&](const auto& table) { return ops::prepare_convolution(weights, {}, table); }, {input},
      DType::f32);
  double exact = 0;
  for (int64_t i = 0; i < input.size(); ++i) {
    exact += double{input.data<float>()[i]} * weights.data<float>()[i];
  }
  EXPECT_NEAR(*output.data<float>(), exact, 1e-4);
}

TEST(Convolution, NanAndInfinityReachOnlyTheirWindows) {
  Random random(7);
  for (const int64_t groups : {1, 3, 6}) {
    ConvolutionCase layer{
        random_tensor(random, DType::f32, {1, 6, 7, 6}),
        random_tensor(random, DType::f32, {6, 3, 3, 6 / groups}),
        {.window = kSame3x3, .groups = groups, .product = {.bounds = {.min = 0}}}};
    layer.input.data<float>()[50] = std::nanf("");
    layer.input.data<float>()[200] = std::numeric_limits<float>::infinity();
    check_convolution(layer);
  }
}

TEST(Convolution, PerChannelZeroPointsOfUnsignedWeights) {
  const Tensor weights = tensor_of(DType::u8, {2, 2, 2, 1}, std::vector(8, 100.0));
  const ops::ConvolutionSpec spec = {.product = {.input = {DType::u8, 0.05F, 128},
                                                 .output = {DType::u8, 0.1F, 128},
                                                 .weight_scales = {0.02F},
                                                 .weight_zero_points = {5, 90}}};
  const Tensor output = run_everywhere(
      [&](const auto& table) { return ops::prepare_convolution(weights, spec, table); },
      {tensor_of(DType::u8, {1, 2, 2, 1}, std::vector(4, 130.0))}, DType::u8);
  expect_values(output, {136, 129});
}

TEST(Convolution, BiasAtTheEndsOfInt32DoesNotWrap) {
  Random random(8);
  for (const int64_t groups : {1, 4, 16}) {
    std::vector<double> bias;
    for (int pair = 0; pair < 8; ++pair)
      bias.insert(bias.end(), {2147483647.0 - pair, -2147483648.0});
    for (const Encoding output : {Encoding{DType::s8, 2e7F, 3}, Encoding{DType::f32}}) {
      check_convolution({random_tensor(random, DType::u8, {1, 5, 5, 16}),
                         random_tensor(random, DType::s8, {16, 3, 3, 16 / groups}),
                         {kSame3x3,
                          groups,
                          {.input = {DType::u8, 1, 9},
                           .output = output,
                           .bias = tensor_of(DType::s32, {16}, bias)}}});
    }
  }
}

TEST(Convolution, WeightsAsFarFromTheirZeroPointAsCanBe) {
  Random random(12);
  for (const int64_t groups : {1, 2, 8}) {
    for (const int32_t zero_point : {-128, -127, -1, 1, 127}) {
      const Tensor weights = random_tensor(random, DType::s8, {8, 3, 3, 8 / groups});
      weights.data<int8_t>()[0] = 127;
      weights.data<int8_t>()[1] = -128;
      check_convolution({random_tensor(random, DType::u8, {1, 4, 4, 8}),
                         weights,
                         {kSame3x3,
                          groups,
                          {.input = {DType::u8, 1, 3},
                           .output = {DType::s32},
                           .weight_zero_points = {zero_point}}}});
    }
  }
}

TEST(Convolution, HugeMultipliersSaturate) {
  Random random(9);
  for (const float scale : {0.5F, 1e-6F, 1e-30F}) {
    ConvolutionCase layer{random_tensor(random, DType::u8, {1, 4, 4, 8}),
                          random_tensor(random, DType::s8, {70, 3, 3, 8}),
                          {kSame3x3, 1, {.input = {DType::u8}, .output = {DType::u8, scale, 7}}}};
    check_convolution(layer);
    layer.spec.product.output.scale = 1000;
    layer.spec.product.residual = {{DType::s8, 900, 1}, {DType::s8, scale, -2}};
    layer.residual = random_tensor(random, DType::s8, layer.output_shape());
    check_convolution(layer);
  }
}

TEST(Convolution, EmptyBatchAndEmptyChannels) {
  Random random(10);
  for (const bool is_integer : {false, true}) {
    check_convolution(random_case(random, is_integer, {0, 4, 4, 8}, {8, 3, 3, 8}, kSame3x3, 1));
    check_convolution(random_case(random, is_integer, {1, 4, 4, 0}, {8, 3, 3, 0}, kSame3x3, 1));
  }
}

TEST(Convolution, RefusesWhatDoesNotFit) {
  const Tensor weights = tensor_of(DType::s8, {6, 1, 1, 2}, std::vector(12, 1.0));
  const ops::ProductSpec valid = {.input = {DType::u8}, .output = {DType::u8}};
  const auto refuses = [&](const char* fragment, const auto& change) {
    ops::ConvolutionSpec spec = {.groups = 3, .product = valid};
    change(spec);
    expect_error([&] { ops::prepare_convolution(weights, spec); }, fragment);
  };
  refuses("4 groups do not divide the 6", [](auto& spec) { spec.groups = 4; });
  refuses("group count is 0", [](auto& spec) { spec.groups = 0; });
  refuses("strides [0, 1]", [](auto& spec) { spec.window.strides = {0, 1}; });
  refuses("scale of the output is 0", [](auto& spec) { spec.product.output.scale = 0; });
  refuses("zero point of the input is 256",
          [](auto& spec) { spec.product.input.zero_point = 256; });
  refuses("zero point of the weights is 128",
          [](auto& spec) { spec.product.weight_zero_points = {128}; });
  refuses("2 weight scales", [](auto& spec) { spec.product.weight_scales = {1, 1}; });
  refuses("must be finite", [](auto& spec) { spec.product.weight_scales = {std::nanf("")}; });
  refuses("need u8 or s8", [](auto& spec) { spec.product.input = {}; });
  refuses("plain sums need an s32", [](auto& spec) { spec.product.plain_sums = true; });
  refuses("bias has shape [2]", [](auto& spec) {
    spec.product.bias = tensor_of(DType::s32, {2}, {1, 2});
  });

  const auto prepared = ops::prepare_convolution(weights, {.groups = 3, .product = valid});
  expect_error(
      [&] {
        prepared->reshape(std::vector<Shape>{{1, 4, 4, 5}});
      },
      "the input has 5 channels, but the weights expect 6 (2 per group x 3)");
  expect_error([&] { prepared->reshape(std::vector<Shape>{{4, 4, 6}}); }, "rank 3");
}

}  // namespace
}  // namespace lowbit::test
