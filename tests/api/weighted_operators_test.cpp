// The public Convolution and MatMul.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "kernels/gemm/gemm.h"
#include "lowbit/convolution.h"
#include "lowbit/matmul.h"
#include "support/product_reference.h"

namespace lowbit::test {
namespace {

const ops::Window kSame3x3 = {.strides = {1, 1}, .dilations = {1, 1}, .padding = {1, 1, 1, 1}};

Tensor in_layout(const Tensor& krsc, int64_t groups, WeightLayout layout) {
  const Shape& shape = krsc.shape();
  if (layout == WeightLayout::krsc) return krsc;
  if (layout == WeightLayout::kcrs) return krsc.permute({0, 3, 1, 2}).contiguous();
  const Tensor gkrsc = krsc.reshape({groups, shape[0] / groups, shape[1], shape[2], shape[3]});
  return layout == WeightLayout::gkrsc ? gkrsc : gkrsc.permute({0, 2, 3, 4, 1}).contiguous();
}

void expect_same(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(actual.dtype(), expected.dtype());
  ASSERT_EQ(actual.shape(), expected.shape());
  EXPECT_EQ(std::memcmp(actual.raw_data(), expected.raw_data(), expected.byte_size()), 0);
}

template <typename Options>
Options with_product(Options options, const ops::ProductSpec& spec) {
  options.input = spec.input;
  options.output = spec.output;
  if (spec.input.type == DType::u8 || spec.input.type == DType::s8) {
    options.weight_scales = spec.weight_scales;
    options.weight_zero_points = spec.weight_zero_points;
  }
  options.min = spec.bounds.min;
  options.max = spec.bounds.max;
  options.plain_sums = spec.plain_sums;
  return options;
}

// Runs its tasks backwards, and hands out its thread numbers in turn.
class BackwardExecutor final : public Executor {
 public:
  int threads() const noexcept override { return 3; }
  void run(size_t count, Task task) override {
    while (count-- > 0) task(count, static_cast<int>(count % 3));
  }
};

struct GroupedShape {
  int64_t batch, channels, groups, height, width;
};

// Every choice of output, granularity, zero points, bias, ReLU and weight layout. The sums, which
// are the slow part of the reference, depend only on the zero points.
class GroupedCrossProduct : public testing::TestWithParam<GroupedShape> {
 protected:
  void check_zero_points(int64_t parameters, bool input_has_zero, bool weights_have_zero) {
    const auto [batch, channels, groups, height, width] = GetParam();
    layer_ = {random_tensor(random_, DType::u8, {batch, height, width, channels}),
              random_tensor(random_, DType::s8, {channels, 3, 3, channels / groups}),
              {kSame3x3, groups, {.input = {DType::u8, 0.02F, input_has_zero ? 131 : 0}}}};
    ops::ProductSpec& spec = layer_.spec.product;
    spec.weight_scales.clear();
    spec.weight_zero_points.clear();
    for (int64_t i = 0; i < parameters; ++i) {
      spec.weight_scales.push_back(random_float(random_, 0.001F, 0.002F));
      spec.weight_zero_points.push_back(
          weights_have_zero ? static_cast<int32_t>(random_int(random_, -128, 127)) : 0);
    }
    for (const bool plain_sums : {false, true}) {
      spec.plain_sums = plain_sums;
      const ReferenceSums sums = reference_sums(layer_);
      check_output({DType::s32}, sums);
      if (plain_sums) continue;
      check_output({DType::f32}, sums);
      check_output({DType::u8, 0.04F, 77}, sums);
    }
  }

 private:
  void check_output(const Encoding& output, const ReferenceSums& sums) {
    ops::ProductSpec& spec = layer_.spec.product;
    spec.output = output;
    std::vector<double> bias(static_cast<size_t>(GetParam().channels));
    for (double& value : bias) value = static_cast<double>(random_int(random_, -30000, 30000));
    for (const bool has_bias : {false, true}) {
      for (const bool has_relu : {false, true}) {
        spec.bias.reset();
        if (has_bias) spec.bias = tensor_of(DType::s32, {GetParam().channels}, bias);
        spec.bounds = has_relu ? ops::Bounds{.min = 0} : ops::Bounds{};
        check_layouts(reference_output(layer_, sums));
      }
    }
  }

  void check_layouts(const std::vector<double>& expected) {
    const ops::ProductSpec& spec = layer_.spec.product;
    const Tensor wanted = tensor_of(spec.output.type, layer_.output_shape(), expected);
    for (const WeightLayout layout : {WeightLayout::gkrsc, WeightLayout::grsck}) {
      const ConvolutionOptions options = {
          .groups = layer_.spec.groups, .padding = {1, 1, 1, 1}, .layout = layout};
      const Tensor weights = in_layout(layer_.weights, options.groups, layout);
      const Convolution convolution(weights, spec.bias, with_product(options, spec));
      Executor& executor =
          layout == WeightLayout::gkrsc ? static_cast<Executor&>(pool_) : backward_;
      expect_same(convolution(layer_.input, executor), wanted);
      expect_same(convolution.unpack(), weights);
      const bool is_narrow =
          static_cast<size_t>(layer_.input.shape().back()) <= kernels::active().gemm.lanes;
      EXPECT_TRUE(convolution.reshape(layer_.input.shape())
                      .kernel()
                      .starts_with(is_narrow ? "joined-groups/" : "grouped"));
    }
  }

  Random random_{1};
  ConvolutionCase layer_;
  ThreadPool pool_{2};
  BackwardExecutor backward_;
};

TEST_P(GroupedCrossProduct, EqualsInt64Arithmetic) {
  for (const int64_t parameters : {int64_t{1}, GetParam().groups, GetParam().channels}) {
    for (const bool input_has_zero : {false, true}) {
      for (const bool weights_have_zero : {false, true}) {
        check_zero_points(parameters, input_has_zero, weights_have_zero);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, GroupedCrossProduct,
                         testing::ValuesIn(std::vector<GroupedShape>{{1, 32, 8, 3, 3},
                                                                     {1, 32, 8, 4, 4},
                                                                     {1, 32, 8, 3, 5},
                                                                     {1, 32, 8, 5, 3},
                                                                     {1, 8, 2, 5, 5},
                                                                     {1, 128, 32, 56, 48},
                                                                     {1, 128, 32, 48, 56},
                                                                     {1, 128, 32, 56, 56},
                                                                     {2, 128, 32, 56, 56},
                                                                     {1, 64, 32, 9, 7},
                                                                     {1, 64, 8, 3, 5},
                                                                     {2, 256, 32, 14, 12},
                                                                     {1, 128, 8, 5, 3},
                                                                     {2, 512, 32, 7, 9}}),
                         [](const auto& test) {
                           const GroupedShape& shape = test.param;
                           return text(shape.batch, "x", shape.height, "x", shape.width, "x",
                                       shape.channels, "in", shape.groups);
                         });

TEST(PublicConvolution, EveryLayoutInEveryType) {
  Random random(2);
  for (int round = 0; round < 40; ++round) {
    const int64_t groups = random_int(random, 1, 3);
    ConvolutionCase layer = random_case(random, round % 2 == 0, {2, 5, 6, groups * 3},
                                        {groups * 5, 3, 3, 3}, kSame3x3, groups);
    layer.spec.product.residual.reset();
    const auto layout = static_cast<WeightLayout>(round / 2 % 4);
    const Tensor weights = in_layout(layer.weights, groups, layout);
    const ConvolutionOptions options = {
        .groups = groups, .padding = {1, 1, 1, 1}, .layout = layout};
    const Convolution convolution(weights, layer.spec.product.bias,
                                  with_product(options, layer.spec.product));
    expect_values(convolution(layer.input), reference_convolution(layer));
    expect_same(convolution.unpack(), weights);
  }
}

TEST(PublicConvolution, TakesParametersFromQuantizedWeights) {
  const Tensor input = tensor_of(DType::u8, {1, 1, 2}, {10, 100});
  const Tensor weights = tensor_of(DType::s8, {2, 1, 1, 2}, {5, 6, 7, 8});
  const ConvolutionOptions options = {
      .groups = 2, .layout = WeightLayout::grsck, .input = {DType::u8}};
  const auto convolve = [&](const QuantParams& params) {
    const Convolution convolution(weights.with_quant_params(params), std::nullopt, options);
    EXPECT_EQ(convolution.unpack().quant_params(), params);
    return convolution(input);
  };
  expect_values(convolve(QuantParams::per_tensor(2, 1)), {80, 100, 1200, 1400});
  expect_values(convolve(QuantParams::per_channel({1, 2}, {0, 3}, 0)), {50, 60, 800, 1000});
  expect_values(convolve(QuantParams::per_channel({1, 2}, {0, 3}, 3)), {50, 60, 700, 1000});
  expect_error([&] { convolve(QuantParams::per_channel({1}, {0}, 1)); },
               "groups or output channels");
}

TEST(PublicConvolution, UnpacksEveryHalfExactly) {
  const Tensor weights = Tensor::empty(DType::f16, {256, 1, 256});
  for (int bits = 0; bits < 65536; ++bits) {
    // Hardware makes a signalling NaN quiet, which changes its payload alone.
    const bool is_nan = (bits & 0x7FFF) > 0x7C00;
    weights.data<Half>()[bits].bits = static_cast<uint16_t>(is_nan ? bits | 0x200 : bits);
  }
  expect_same(Convolution(weights, std::nullopt).unpack(), weights);
}

TEST(PublicConvolution, ErrorsNameTheOperatorAndTheCause) {
  const Tensor weights = tensor_of(DType::s8, {2, 1, 1, 1}, {1, 2});
  const Encoding bytes = {DType::u8, 0.5F};
  const auto refuses = [&](const Tensor& given, const std::optional<Tensor>& bias,
                           const ConvolutionOptions& options, const char* fragment) {
    expect_error([&] { const Convolution convolution(given, bias, options); }, fragment);
  };
  refuses(weights, {}, {.groups = 3, .input = bytes}, "Convolution: 3 groups do not divide the 2");
  refuses(weights, {}, {.layout = WeightLayout::gkrsc, .input = bytes}, "have 2 groups");
  refuses(weights.with_quant_params(QuantParams::per_tensor(1, 0)), {},
          {.input = bytes, .weight_scales = {1}}, "these are a quantized tensor");
  const Tensor bias = tensor_of(DType::s32, {2}, {4, 6});
  refuses(weights, bias.with_quant_params(QuantParams::per_tensor(0.25, 0)), {.input = bytes},
          "pass its dequantized values");

  const Convolution convolution(weights, bias.with_quant_params(QuantParams::per_tensor(0.5, 0)),
                                {.input = bytes});
  const Tensor input = tensor_of(DType::u8, {1, 1, 1, 1}, {10});
  const Tensor output = convolution(input);
  expect_values(output, {7, 13});
  std::byte workspace[1];
  expect_error([&] { convolution.reshape(input.shape()).run(input, output, workspace); },
               "Convolution: the workspace has 1 bytes");
}

TEST(PublicMatMul, EveryChoiceOfTheConvolution) {
  Random random(3);
  const ops::Window one_tap = {.strides = {1}, .dilations = {1}, .padding = {0, 0}};
  for (int round = 0; round < 300; ++round) {
    const int64_t groups = random_int(random, 1, 3);
    const int64_t rows = random_int(random, 1, 9);
    const int64_t depth = random_int(random, 1, 20);
    const int64_t outputs = groups * random_int(random, 1, 20);
    ConvolutionCase layer = random_case(random, round % 3 != 0, {rows, 1, groups * depth},
                                        {outputs, 1, depth}, one_tap, groups);
    layer.spec.product.residual.reset();
    const MatMulOptions options = {.groups = groups, .transposed = round % 2 == 0};
    Tensor weights = layer.weights.reshape({outputs, depth});
    if (!options.transposed) weights = weights.permute({1, 0}).contiguous();
    const MatMul product(weights, layer.spec.product.bias,
                         with_product(options, layer.spec.product));
    expect_values(product(layer.input), reference_convolution(layer));
    expect_same(product.unpack(), weights);
  }
}

TEST(PublicConvolution, AHugeWindowOverNoChannelsGivesTheBias) {
  const Tensor empty = Tensor::empty(DType::f32, {1, int64_t{1} << 50, 1, 0});
  const Convolution convolution(empty, tensor_of(DType::f32, {1}, {7}), {.padding = {1, 0, 0, 0}});
  expect_values(convolution(empty), {7, 7});
}

}  // namespace
}  // namespace lowbit::test
