#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "ops/conv/convolution.h"
#include "support/product_reference.h"

namespace lowbit::test {
namespace {

struct Size {
  int64_t inputs;
  int64_t outputs;
  const char* kernel;
};

class Winograd : public testing::TestWithParam<Size> {
 protected:
  ConvolutionCase make_case(int64_t batch, int64_t height, int64_t width, const Shape& padding) {
    const auto [inputs, outputs, kernel] = GetParam();
    return {random_tensor(random_, DType::f32, {batch, height, width, inputs}),
            random_tensor(random_, DType::f32, {outputs, 3, 3, inputs}),
            {{.strides = {1, 1}, .dilations = {1, 1}, .padding = padding},
             1,
             {.bias = random_tensor(random_, DType::f32, {outputs})}}};
  }

  static Tensor run(const ConvolutionCase& layer) {
    std::vector<Tensor> inputs = {layer.input};
    if (layer.residual) inputs.push_back(*layer.residual);
    const auto prepare = [&](const kernels::Table& table) {
      auto prepared = ops::prepare_convolution(layer.weights, layer.spec, table);
      const std::vector shapes = {layer.input.shape(), layer.output_shape()};
      EXPECT_TRUE(prepared->reshape(shapes).kernel.starts_with(GetParam().kernel));
      return prepared;
    };
    return run_everywhere(prepare, inputs, DType::f32);
  }

  // The documented bound: 2e-5 of the sums' spread, which is a third of the root of their length.
  static void expect_close(const ConvolutionCase& layer) {
    const std::vector<double> actual = values_of(run(layer));
    const std::vector<double> expected = reference_convolution(layer);
    const double tolerance = 2e-5 * std::sqrt(9.0 * static_cast<double>(GetParam().inputs)) / 3;
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      if (std::isnan(expected[i])) {
        ASSERT_TRUE(std::isnan(actual[i])) << i;
      } else if (actual[i] != expected[i]) {
        ASSERT_NEAR(actual[i], expected[i], tolerance) << i;
      }
    }
  }

  Random random_{1};
};

TEST_P(Winograd, AgreesWithTheDirectSum) {
  expect_close(make_case(1, 1, 1, {1, 1, 1, 1}));
  expect_close(make_case(2, 6, 6, {0, 0, 0, 0}));
  expect_close(make_case(1, 3, 4, {2, 0, 1, 3}));
  const bool is_small = GetParam().inputs < 100;
  expect_close(make_case(1, is_small ? 27 : 5, is_small ? 17 : 7, {1, 1, 1, 1}));
  if (is_small) expect_close(make_case(1, 2, 101, {1, 1, 1, 1}));
}

TEST_P(Winograd, FusesAResidualAndTakesHalves) {
  ConvolutionCase layer = make_case(1, 5, 3, {1, 1, 1, 1});
  layer.spec.product.input = {DType::f16};
  layer.input = random_tensor(random_, DType::f16, layer.input.shape());
  layer.spec.product.residual = {{}, {}, {.min = 0}};
  layer.residual = random_tensor(random_, DType::f32, layer.output_shape());
  expect_close(layer);
  expect_values(ops::prepare_convolution(layer.weights, layer.spec)->unpack(),
                values_of(layer.weights));
}

TEST_P(Winograd, NanAndInfinityReachOnlyTheirWindows) {
  const ConvolutionCase layer = make_case(1, 5, 7, {1, 1, 1, 1});
  layer.input[0][1][1].data<float>()[3] = std::nanf("");
  layer.input[0][4][5].data<float>()[9] = -std::numeric_limits<float>::infinity();
  expect_close(layer);
}

TEST_P(Winograd, AnImageGivesTheSameBitsInAnyBatch) {
  ConvolutionCase layer = make_case(2, 3, 5, {1, 1, 1, 1});
  const Tensor together = run(layer);
  layer.input = layer.input.slice(0, 1, 2);
  expect_values(run(layer), values_of(together[1]));
}

INSTANTIATE_TEST_SUITE_P(, Winograd,
                         testing::Values(Size{64, 48, "winograd-4x4"}, Size{51, 71, "winograd-4x4"},
                                         Size{201, 190, "winograd-2x2"}),
                         [](const auto& test) {
                           return text(test.param.inputs, "to", test.param.outputs);
                         });

}  // namespace
}  // namespace lowbit::test
