#include "ops/conv/strips.h"

#include <gtest/gtest.h>

#include "support/product_reference.h"

namespace lowbit::test {
namespace {

class Chain final : public ops::Prepared {
 public:
  Chain(const std::vector<ConvolutionCase>& layers, size_t buffer_bytes,
        const kernels::Table& table)
      : layers_(layers), buffer_bytes_(buffer_bytes) {
    for (const ConvolutionCase& layer : layers) {
      prepared_.push_back(ops::prepare_convolution(layer.weights, layer.spec, table));
    }
  }

  ops::Step reshape(std::span<const Shape> /*inputs*/) const override {
    std::vector<ops::ChainLink> links;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const std::vector shapes = {layers_[i].input.shape(), layers_[i].output_shape()};
      links.push_back({prepared_[i]->reshape(shapes), layers_[i].output_type()});
    }
    return ops::chain_by_strips(layers_[0].input.dtype(), links, buffer_bytes_);
  }

 private:
  const std::vector<ConvolutionCase>& layers_;
  size_t buffer_bytes_;
  std::vector<std::unique_ptr<ops::Prepared>> prepared_;
};

Tensor run_chain(const std::vector<ConvolutionCase>& layers, size_t buffer_bytes) {
  std::vector<Tensor> inputs = {layers[0].input};
  if (const std::optional<Tensor>& residual = layers.back().residual) inputs.push_back(*residual);
  return run_everywhere(
      [&](const auto& table) { return std::make_unique<Chain>(layers, buffer_bytes, table); },
      inputs, layers.back().output_type());
}

// Dense, grouped or depthwise, with any height of kernel, stride, dilation and padding.
ConvolutionCase random_layer(Random& random, bool is_integer, const Shape& input) {
  const int64_t kernel = random_int(random, 1, 4);
  const int64_t dilation = random_int(random, 1, 2);
  const int64_t reach = (kernel - 1) * dilation + 1;
  const int64_t above = random_int(random, 0, reach - 1);
  const int64_t below = std::max(random_int(random, 0, reach - 1), reach - above - input[1]);
  const ops::Window window = {.strides = {std::max<int64_t>(1, random_int(random, -1, 3)), 1},
                              .dilations = {dilation, 1},
                              .padding = {above, 1, below, 1}};
  const int64_t width = std::array<int64_t, 4>{8, 4, 2, 1}[random() % 4];
  return random_case(random, is_integer, input, {8, kernel, 3, width}, window, 8 / width);
}

TEST(Strips, EqualTheLayersInTurn) {
  Random random(1);
  for (int round = 0; round < 124; ++round) {
    // In the last rounds there are too many rows for a strip each.
    const int64_t height = round < 120 ? random_int(random, 1, 60) : random_int(random, 2500, 4000);
    const Shape image = {random_int(random, 1, 3), height, 3, 8};
    std::vector layers = {random_layer(random, round % 2 == 0, image)};
    for (const auto count = static_cast<size_t>(random_int(random, 2, 4)); layers.size() < count;) {
      ConvolutionCase& last = layers.back();
      last.residual.reset();
      last.spec.product.residual.reset();
      if (last.output_type() == DType::s32) break;
      const bool is_integer = bit_width(last.output_type()) == 8;
      ConvolutionCase next = random_layer(random, is_integer, last.output_shape());
      if (next.input.dtype() != last.output_type()) continue;
      next.input = tensor_of(last.output_type(), last.output_shape(), reference_convolution(last));
      layers.push_back(next);
    }
    SCOPED_TRACE(round);
    expect_values(run_chain(layers, static_cast<size_t>(random_int(random, 0, 1500))),
                  reference_convolution(layers.back()));
  }
}

TEST(Strips, KeepTheTilesOfFloatWinograd) {
  Random random(2);
  std::vector<ConvolutionCase> layers;
  Tensor image = random_tensor(random, DType::f32, {1, 23, 2, 52});
  for (const int64_t kernel : {1, 3, 2, 3}) {
    const ops::Window window = {
        .strides = {1, 1}, .dilations = {1, 1}, .padding = Shape(4, kernel / 2)};
    layers.push_back(
        {image, random_tensor(random, DType::f32, {52, kernel, kernel, 52}), {window}});
    const ops::Step step = Chain({layers.back()}, 0, kernels::active()).reshape({});
    EXPECT_EQ(step.kernel.starts_with("winograd"), kernel == 3) << step.kernel;
    image = run_chain({layers.back()}, SIZE_MAX);
  }
  expect_values(run_chain(layers, 0), values_of(image));
}

TEST(Strips, AreNotListedForEveryRowOfAHugeHeight) {
  constexpr int64_t kFar = int64_t{1} << 40;
  const auto output_shape = [](const Shape& image, int64_t padding) {
    const ops::Window window = {
        .strides = {1, 1}, .dilations = {kFar, 1}, .padding = {padding, 0, padding, 0}};
    const auto first =
        ops::prepare_convolution(Tensor::empty(DType::f32, {1, 2, 1, image[3]}), {window});
    const auto second = ops::prepare_convolution(Tensor::empty(DType::f32, {1, 1, 1, 1}), {});
    const ops::Step step = first->reshape({&image, 1});
    const ops::Step next = second->reshape({&step.output_shape, 1});
    return ops::chain_by_strips(DType::f32, {{step, DType::f32}, {next, DType::f32}}).output_shape;
  };
  EXPECT_EQ(output_shape({1, 2, 1, 1}, kFar), (Shape{1, kFar + 2, 1, 1}));
  EXPECT_EQ(output_shape({1, 2 * kFar, 1, 0}, 0), (Shape{1, kFar, 1, 1}));
  EXPECT_EQ(output_shape({1, 2 * kFar, 1, 1}, 0), (Shape{1, kFar, 1, 1}));
}

}  // namespace
}  // namespace lowbit::test
