#include <gtest/gtest.h>

#include <deque>

#include "kernels/gemm/gemm.h"
#include "ops/conv/convolution.h"
#include "support/product_reference.h"

namespace lowbit::test {
namespace {

const ops::Window kUnpadded = {.strides = {1, 1}, .dilations = {1, 1}, .padding = {0, 0, 0, 0}};

// A back end as if multiplying were all that took time, so that only the proofs decide.
class SlowMultiplier {
 public:
  explicit SlowMultiplier(const kernels::Table& base)
      : gemm_(base.gemm),
#define LOWBIT_COPY_FAMILY(Type, name) *replaced(&base.name),
        table_{base.isa, LOWBIT_KERNEL_FAMILIES(LOWBIT_COPY_FAMILY)} {
#undef LOWBIT_COPY_FAMILY
    gemm_.byte_rate = gemm_.short_rate = 1e-3F;
  }
  const kernels::Table& table() const { return table_; }

 private:
  template <typename Family>
  const Family* replaced(const Family* family) const {
    return family;
  }
  const kernels::GemmKernels* replaced(const kernels::GemmKernels* /*family*/) const {
    return &gemm_;
  }

  kernels::GemmKernels gemm_;
  kernels::Table table_;
};

void expect_exact(const ConvolutionCase& layer, const std::string& kernel) {
  std::vector<Tensor> inputs = {layer.input};
  if (layer.residual) inputs.push_back(*layer.residual);
  std::deque<SlowMultiplier> backends;
  const auto prepare = [&](const kernels::Table& table) {
    auto prepared =
        ops::prepare_convolution(layer.weights, layer.spec, backends.emplace_back(table).table());
    const std::string chosen =
        prepared->reshape(std::vector{layer.input.shape(), layer.output_shape()}).kernel;
    EXPECT_TRUE(chosen.starts_with(kernel)) << chosen;
    expect_values(prepared->unpack(), values_of(layer.weights));
    return prepared;
  };
  expect_values(run_everywhere(prepare, inputs, layer.output_type()), reference_convolution(layer));
}

// One filter, whose weights less their zero point are as even as they can be and sum to `total`.
// The first image is all 255, and the second is 0 or 255 at random.
ConvolutionCase filter_summing_to(int64_t total, int64_t inputs) {
  const int32_t zero_point = total > 0 ? -128 : 127;
  std::vector<double> weights;
  for (int64_t left = 9 * inputs; left > 0; --left) {
    const int64_t weight = total / left;
    total -= weight;
    weights.push_back(static_cast<double>(weight + zero_point));
  }
  Random random(1);
  std::vector<double> pixels(static_cast<size_t>(inputs) * 2 * 36, 255);
  for (size_t i = pixels.size() / 2; i < pixels.size(); ++i)
    pixels[i] = random() % 2 == 0 ? 0 : 255;
  return {
      tensor_of(DType::u8, {2, 6, 6, inputs}, pixels),
      tensor_of(DType::s8, {1, 3, 3, inputs}, weights),
      {kUnpadded,
       1,
       {.input = {DType::u8, 1, 7}, .output = {DType::s32}, .weight_zero_points = {zero_point}}}};
}

TEST(IntegerWinograd, EqualsTheDirectSum) {
  Random random(2);
  for (int round = 0; round < 40; ++round) {
    ops::Window window = kUnpadded;
    for (int64_t& padding : window.padding) padding = random_int(random, 0, 2);
    const int64_t inputs = random_int(random, 1, 70);
    const bool is_wide = round % 10 < 2;
    const Shape image = {random_int(random, 1, 2), random_int(random, 3, is_wide ? 4 : 11),
                         random_int(random, 3, is_wide ? 300 : 11), inputs};
    ConvolutionCase layer = random_case(
        random, true, image, {random_int(random, 1, is_wide ? 9 : 80), 3, 3, inputs}, window, 1);
    layer.spec.product.weight_zero_points = {layer.weights.dtype() == DType::u8 ? 131 : -3};
    const bool takes_two = round % 2 == 0;
    layer.spec.image_size = Shape(2, takes_two ? 2 : 40);
    expect_exact(layer, takes_two ? "winograd-2x2" : "winograd-4x4");
  }
}

TEST(IntegerWinograd, SumsAtTheEdgeOfTheBitsThatAreLeft) {
  constexpr int64_t kLargestForFour = ((1 << 25) - 1) / 255;
  constexpr int64_t kLargestForTwo = ((1 << 29) - 1) / 255;
  for (const int64_t sign : {1, -1}) {
    expect_exact(filter_summing_to(sign * kLargestForFour, 80), "winograd-4x4");
    expect_exact(filter_summing_to(sign * (kLargestForFour + 1), 80), "winograd-2x2");
    expect_exact(filter_summing_to(sign * kLargestForTwo, 930), "winograd-2x2");
    expect_exact(filter_summing_to(sign * (kLargestForTwo + 1), 930), "gemm");
  }
}

// One transformed weight is 16 times the sum of the nine.
TEST(IntegerWinograd, TransformedWeightsAtTheEdgeOfSixteenBits) {
  expect_exact(filter_summing_to(2047, 1), "winograd-4x4");
  expect_exact(filter_summing_to(2048, 1), "winograd-2x2");
  expect_exact(filter_summing_to(-2048, 1), "winograd-4x4");
  expect_exact(filter_summing_to(-2049, 1), "winograd-2x2");
}

// Each pattern has 255 just where one position's transform is positive, or just where it is
// negative.
TEST(IntegerWinograd, InputsThatMakeTheLargestTransforms) {
  constexpr int kSigns[6][6] = {{1, 0, -1, 0, 1, 0},  {0, -1, -1, 1, 1, 0}, {0, 1, -1, -1, 1, 0},
                                {0, -1, -1, 1, 1, 0}, {0, 1, -1, -1, 1, 0}, {0, 1, 0, -1, 0, 1}};
  std::vector<double> pixels;
  for (int image = 0; image < 72; ++image) {
    for (int pixel = 0; pixel < 36; ++pixel) {
      const int sign = kSigns[image % 6][pixel % 6] * kSigns[image / 6 % 6][pixel / 6];
      pixels.insert(pixels.end(), 2, sign == (image < 36 ? 1 : -1) ? 255 : 0);
    }
  }
  ConvolutionCase layer = filter_summing_to(-4096, 2);
  layer.input = tensor_of(DType::u8, {72, 6, 6, 2}, pixels);
  expect_exact(layer, "winograd-4x4");
}

}  // namespace
}  // namespace lowbit::test
