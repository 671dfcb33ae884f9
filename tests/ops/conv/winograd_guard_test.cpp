// Float Winograd's error is small beside the products of each output's own window.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "ops/conv/convolution.h"
#include "support/product_reference.h"

namespace lowbit::test {
namespace {

struct GuardedLayer {
  int64_t inputs;
  int64_t outputs;
  int64_t tile;
};

/// Where an input lies, or a weight.
struct Place {
  int64_t output;
  int64_t y;
  int64_t x;
  int64_t channel;
};

void edit(const Tensor& tensor, const std::function<float(Place, float)>& change) {
  const Shape& shape = tensor.shape();
  auto* value = tensor.data<float>();
  for (int64_t i = 0; i < shape[0] * shape[1] * shape[2] * shape[3]; ++i, ++value) {
    const int64_t pixel = i / shape[3];
    *value = change(
        {pixel / shape[2] / shape[1], pixel / shape[2] % shape[1], pixel % shape[2], i % shape[3]},
        *value);
  }
}

struct WindowSums {
  double products = 0;
  double magnitudes = 0;
};

WindowSums window_sums(const ConvolutionCase& layer, Place at) {
  const Shape& shape = layer.input.shape();
  const auto* image = layer.input.data<float>();
  const float* filter = layer.weights.data<float>() + at.output * 9 * shape[3];
  WindowSums sums;
  for (int64_t tap = 0; tap < 9; ++tap, filter += shape[3]) {
    const int64_t y = at.y + tap / 3 - layer.spec.window.padding[0];
    const int64_t x = at.x + tap % 3 - layer.spec.window.padding[1];
    if (y < 0 || y >= shape[1] || x < 0 || x >= shape[2]) continue;
    for (int64_t c = 0; c < shape[3]; ++c) {
      const double product = double{image[(y * shape[2] + x) * shape[3] + c]} * filter[c];
      sums.products += product;
      sums.magnitudes += std::abs(product);
    }
  }
  return sums;
}

class WinogradGuard : public testing::TestWithParam<GuardedLayer> {
 protected:
  ConvolutionCase make_case(int64_t height, int64_t width, int64_t padding = 1) {
    return {random_tensor(random_, DType::f32, {1, height, width, GetParam().inputs}),
            random_tensor(random_, DType::f32, {GetParam().outputs, 3, 3, GetParam().inputs}),
            {{.strides = {1, 1}, .dilations = {1, 1}, .padding = Shape(4, padding)}, 1, {}}};
  }
  ConvolutionCase make_case() { return make_case(GetParam().tile + 1, 2 * GetParam().tile + 1); }

  static bool is_winograd(const ConvolutionCase& layer) {
    const Shape shape = layer.input.shape();
    const ops::Step step =
        ops::prepare_convolution(layer.weights, layer.spec)->reshape({&shape, 1});
    return step.kernel.starts_with(text("winograd-", GetParam().tile));
  }

  // Checks the documented bound against f64, and returns the results.
  static std::vector<double> run_checked(const ConvolutionCase& layer) {
    const auto prepare = [&](const kernels::Table& table) {
      return ops::prepare_convolution(layer.weights, layer.spec, table);
    };
    const Tensor output = run_everywhere(prepare, {layer.input}, DType::f32);
    int misses = 0;
    edit(output, [&](Place at, float actual) {
      const WindowSums sums = window_sums(layer, {at.channel, at.y, at.x, 0});
      misses += std::abs(actual - sums.products) <= 1e-5 * sums.magnitudes ? 0 : 1;
      return actual;
    });
    EXPECT_EQ(misses, 0);
    return values_of(output);
  }

  Random random_{3};
};

TEST_P(WinogradGuard, ANoDataPixelStaysInItsWindows) {
  for (const float no_data : {-9999.0F, 1e20F}) {
    for (const int64_t first_channel : {int64_t{0}, GetParam().inputs - 1}) {
      const ConvolutionCase layer = make_case();
      edit(layer.input, [&](Place at, float x) {
        return at.y == 1 && at.x == 1 && at.channel >= first_channel ? no_data : x;
      });
      // Some filters have no weight on the pixel, though their window holds it.
      edit(layer.weights,
           [](Place at, float w) { return at.output % 2 == 0 && at.y == 0 && at.x == 0 ? 0 : w; });
      ASSERT_TRUE(is_winograd(layer));
      run_checked(layer);
    }
  }
}

TEST_P(WinogradGuard, ARegionIsNotDisturbedByABrighterOne) {
  for (const float dimming : {1e-6F, 0.0F}) {
    const ConvolutionCase layer = make_case();
    edit(layer.input, [&](Place at, float x) { return at.x < 3 ? x * dimming : x; });
    run_checked(layer);
  }
}

TEST_P(WinogradGuard, WindowsOfPaddingAloneGiveZero) { run_checked(make_case(2, 3, 3)); }

TEST_P(WinogradGuard, ChannelsCountByTheirProducts) {
  const ConvolutionCase layer = make_case();
  const auto scale = [](Place at) { return at.channel % 2 == 0 ? 1e5F : 1e-5F; };
  edit(layer.input, [&](Place at, float x) { return x * scale(at); });
  edit(layer.weights, [&](Place at, float w) { return w / scale(at); });
  EXPECT_NE(run_checked(layer), reference_convolution(layer));
  layer.input[0][1][1].data<float>()[1] = 10;
  run_checked(layer);
}

TEST_P(WinogradGuard, ALargeChannelHidesNothingFromAFilterThatIgnoresIt) {
  const ConvolutionCase layer = make_case();
  edit(layer.input, [](Place at, float x) {
    return at.channel == 0 ? 1e7F : (at.y == 1 && at.x == 1 ? 1e6F : x);
  });
  edit(layer.weights, [](Place at, float w) { return at.output == 5 && at.channel == 0 ? 0 : w; });
  ASSERT_TRUE(is_winograd(layer));
  run_checked(layer);
}

TEST_P(WinogradGuard, SparseOrExtremeFiltersTakeTheDirectSum) {
  const std::vector<std::function<float(Place, float)>> changes = {
      [](Place at, float) { return at.y == 1 && at.x == 1 && at.channel == at.output ? 1 : 0; },
      [](Place at, float w) { return at.y == 0 && at.x == 2 ? w : w * 1e-6F; },
      [](Place, float w) { return w * 3e38F; }, [](Place, float w) { return w * 1e-42F; }};
  for (const auto& change : changes) {
    const ConvolutionCase layer = make_case();
    edit(layer.weights, change);
    EXPECT_FALSE(is_winograd(layer));
  }
}

TEST_P(WinogradGuard, InputsMayLieAtEitherEndOfTheRange) {
  for (const auto& [input_scale, weight_scale] :
       {std::pair{1e-43F, 1e20F}, {3e38F, 1e-20F}, {1e17F, 1e19F}}) {
    const ConvolutionCase layer = make_case(2, 2);
    edit(layer.input, [scale = input_scale](Place, float x) { return x * scale; });
    edit(layer.weights, [scale = weight_scale](Place, float w) { return w * scale; });
    ASSERT_TRUE(is_winograd(layer));
    run_checked(layer);
  }
}

// Weights of one size have no spread, so the threshold is a contrast of 32.
TEST_P(WinogradGuard, TheBoundHoldsOnBothSidesOfTheThreshold) {
  const int64_t side = GetParam().tile + 2;
  for (const float contrast : {31.9F, 32.1F}) {
    const ConvolutionCase layer = make_case(side, side, 0);
    edit(layer.weights, [](Place, float w) { return std::copysign(0.3F, w); });
    edit(layer.input, [&](Place at, float x) {
      return (at.channel == 0 ? 1 : x) * (at.x < side - 1 && at.x < 3 ? 1 : contrast);
    });
    EXPECT_EQ(run_checked(layer) == reference_convolution(layer), contrast > 32);
  }
}

INSTANTIATE_TEST_SUITE_P(, WinogradGuard,
                         testing::Values(GuardedLayer{51, 71, 4}, GuardedLayer{201, 190, 2}),
                         [](const auto& test) { return text("tile", test.param.tile); });

}  // namespace
}  // namespace lowbit::test
