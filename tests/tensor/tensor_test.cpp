#include "lowbit/tensor.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/harness.h"

namespace lowbit::test {
namespace {

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

/// 0, 1, 2 and so on, in row-major order.
Tensor counting(const Shape& shape) {
  Tensor tensor = Tensor::empty(DType::u8, shape);
  std::iota(tensor.data<uint8_t>(), tensor.data<uint8_t>() + tensor.size(), uint8_t{0});
  return tensor;
}

TEST(Tensor, ViewsShareElements) {
  const Tensor tensor = counting({3, 4});
  expect_values(tensor[-1], {8, 9, 10, 11});
  expect_values(tensor.select(1, 2), {2, 6, 10});
  expect_values(tensor.slice(1, 1, 99, 2), {1, 3, 5, 7, 9, 11});
  expect_values(tensor[0].slice(0, -1, kLowest, -1), {3, 2, 1, 0});
  expect_values(tensor[0].slice(0, 2, 0, kLowest), {2});
  expect_values(tensor.slice(0, 2, 1), {});
  expect_values(tensor.permute({-1, 0}).reshape({2, -1})[1], {2, 6, 10, 3, 7, 11});

  const Tensor copy = tensor.clone();
  *tensor.reshape({-1})[6].data<uint8_t>() = 77;
  EXPECT_EQ(tensor[1][2].item(), 77);
  EXPECT_EQ(copy[1][2].item(), 6);
}

TEST(Tensor, CopiesBetweenOverlappingViews) {
  const Tensor tensor = counting({5});
  tensor.copy_from(tensor.slice(0, -1, kLowest, -1));
  expect_values(tensor, {4, 3, 2, 1, 0});
}

TEST(Tensor, ViewsOfPackedElementsMayStartMidByte) {
  std::array<uint8_t, 3> bytes = {0x21, 0xF8, 0x57};
  const Tensor tensor = Tensor::wrap(bytes.data(), DType::s4, {2, 3});
  EXPECT_EQ(tensor[0][2].item(), -8);
  EXPECT_EQ(tensor[1][0].item(), -1);
  EXPECT_FALSE(tensor[1].is_contiguous());
  tensor[1].copy_from(tensor[0].slice(0, -1, kLowest, -1));
  EXPECT_EQ(bytes, (std::array<uint8_t, 3>{0x21, 0x88, 0x12}));
}

TEST(Tensor, CallsTheDeleterOnceWithTheOriginalPointerWhenTheLastViewDies) {
  for (const QuantParams& params :
       {QuantParams::per_tensor(2, 1), QuantParams::per_channel({9, 2}, {0, 1}, 0)}) {
    std::array<int32_t, 4> memory = {0, 1, 2, 3};
    std::vector<void*> deleted;
    const auto deleter = [&](void* data) { deleted.push_back(data); };
    Tensor view = Tensor::wrap(memory.data(), DType::s32, {2, 2}, {}, deleter)
                      .with_quant_params(params)[1][1];
    EXPECT_EQ(view.data<int32_t>(), &memory[3]);
    EXPECT_EQ(view.item(), 4);
    EXPECT_TRUE(deleted.empty());
    view = Tensor();
    EXPECT_EQ(deleted, std::vector<void*>{memory.data()});
  }
}

TEST(Tensor, RefusesBadArguments) {
  const Tensor tensor = counting({3, 4});
  expect_error([&] { tensor.data<float>(); }, "holds u8, not f32");
  expect_error([&] { tensor[3]; }, "index 3 is out of range");
  expect_error([&] { tensor.item(); }, "one element");
  expect_error([&] { tensor.slice(0, 0, 1, 0); }, "step must not be zero");
  expect_error([&] { tensor.permute({1, -1}); }, "axis 1 is repeated");
  expect_error([&] { tensor.reshape({5, -1}); }, "12 elements do not fill");
  expect_error([&] { tensor.reshape({-1, -1}); }, "more than one -1");
  expect_error([&] { tensor.reshape({13}); }, "numbers of elements differ");
  expect_error([&] { tensor.copy_from(tensor[0]); }, "cannot copy u8 [4] into u8 [3, 4]");
  expect_error([&] { tensor.quant_params(); }, "not quantized");
  expect_error([] { Tensor::empty(DType::u8, {-2}); }, "negative dimension");
  expect_error([] { Tensor::empty(DType::f64, {int64_t{1} << 62}); }, "overflows");
  expect_error([] { Tensor::wrap(nullptr, DType::u8, {1}); }, "null");
  expect_error([&] { Tensor::wrap(tensor[0][1].raw_data(), DType::f32, {1}); }, "not aligned");
  expect_error([&] { Tensor::wrap(tensor.raw_data(), DType::u8, {2}, {1, 1}); }, "do not match");
  expect_error([&] { Tensor::wrap(tensor.raw_data(), DType::u8, {2}, {kLowest}); }, "beyond");
}

TEST(QuantParams, ReadBackAsGiven) {
  const Tensor tensor =
      counting({3, 2}).with_quant_params(QuantParams::per_channel({0.1, 0.3}, {0, 255}, -1));
  EXPECT_TRUE(tensor.is_quantized());
  EXPECT_FALSE(tensor.int_repr().is_quantized());
  EXPECT_EQ(tensor.quant_params().axis(), 1);
  EXPECT_EQ(tensor.quant_params().scales()[1], 0.3);
  EXPECT_EQ(tensor.quant_params().zero_points()[1], 255);
  EXPECT_EQ(tensor[2][1].item(), -250 * 0.3F);
}

TEST(QuantParams, FollowViewsPerChannel) {
  const auto channels = [](int axis) {
    return QuantParams::per_channel({1, 2, 3}, {4, 5, 6}, axis);
  };
  const Tensor tensor = counting({2, 3, 4}).with_quant_params(channels(1));
  EXPECT_EQ(tensor[1].quant_params(), channels(0));
  EXPECT_EQ(tensor.slice(2, 1, 3).clone().quant_params(), channels(1));
  EXPECT_EQ(tensor.permute({2, 0, 1}).quant_params(), channels(2));
  EXPECT_EQ(tensor.reshape({1, 2, 3, 2, 2}).quant_params(), channels(2));
  EXPECT_EQ(tensor.select(1, 2).quant_params(), QuantParams::per_tensor(3, 6));
  EXPECT_EQ(tensor.slice(1, 2, kLowest, -2).quant_params(),
            QuantParams::per_channel({3, 1}, {6, 4}, 1));
  expect_error([&] { tensor.reshape({3, 2, 4}); }, "would split or merge axis 1");
}

TEST(QuantParams, FollowViewsPerBlock) {
  const Tensor tensor =
      counting({2, 5}).with_quant_params(QuantParams::per_block({1, 2, 3, 4}, {5, 6, 7, 8}, 1, 3));
  EXPECT_EQ(tensor[1].quant_params(), QuantParams::per_block({3, 4}, {7, 8}, 0, 3));
  EXPECT_EQ(tensor.slice(1, 4, 5).quant_params(), QuantParams::per_block({2, 4}, {6, 8}, 1, 3));
  EXPECT_EQ(tensor.select(1, 2).quant_params(), QuantParams::per_block({1, 3}, {5, 7}, 0, 1));
  EXPECT_EQ(tensor.permute({1, 0}).quant_params(),
            QuantParams::per_block({1, 3, 2, 4}, {5, 7, 6, 8}, 0, 3));
  expect_error([&] { tensor.slice(1, 1, 5); }, "must start at a block's edge");
}

TEST(QuantParams, ComeFromARange) {
  EXPECT_EQ(QuantParams::from_range(-64, 446, DType::s8), QuantParams::per_tensor(2, -96));
  EXPECT_EQ(QuantParams::from_range(10, 30, DType::u4), QuantParams::per_tensor(2, 0));
  EXPECT_EQ(QuantParams::from_range(-255, -1, DType::u8), QuantParams::per_tensor(1, 255));
  EXPECT_EQ(QuantParams::from_range(-254, 3, DType::u8, true), QuantParams::per_tensor(2, 128));
  EXPECT_EQ(QuantParams::from_range(0, 0, DType::u8), QuantParams::per_tensor(1, 0));
  EXPECT_TRUE(
      std::isfinite(1 / static_cast<float>(QuantParams::from_range(0, 1e-44, DType::s32).scale())));
  expect_error([] { QuantParams::from_range(2, 1, DType::u8); }, "must be in order");
  expect_error([] { QuantParams::from_range(0, std::nan(""), DType::u8); }, "must be in order");
}

TEST(QuantParams, MustFitTheTensor) {
  const auto attach = [](const QuantParams& params) { counting({2, 5}).with_quant_params(params); };
  expect_error([&] { attach(QuantParams::per_tensor(1, -1)); }, "u8 holds 0 to 255");
  expect_error([&] { attach(QuantParams::per_channel({1}, {0}, 0)); }, "has 2 channels");
  expect_error([&] { attach(QuantParams::per_block({1}, {0}, 1, 2)); }, "has 6 blocks");
  expect_error([&] { attach(QuantParams::per_block({1}, {0}, 1, 0)); }, "block size is 0");
  expect_error([&] { attach(QuantParams::per_tensor(1e39, 0)); }, "finite f32");
}

}  // namespace
}  // namespace lowbit::test
