#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>

#include "lowbit/quantize.h"
#include "support/harness.h"
#include "tensor/dtype.h"

namespace lowbit::test {
namespace {

TEST(QuantizeTensors, AgreeWithSingleValuesAtBothExtremeZeroPoints) {
  const std::vector<double> reals = {0,   0.25, -0.75, 3.5,   -60,         60,
                                     1e9, -1e9, 3e38,  -3e38, std::nan("")};
  const Tensor input = tensor_of(DType::f32, {std::ssize(reals)}, reals);
  const Encoding other = {DType::s8, 3, -7};
  for (const DType type :
       {DType::u8, DType::s8, DType::u16, DType::s16, DType::s32, DType::u4, DType::s4}) {
    for (const int64_t zero_point : {range_of(type).min, range_of(type).max}) {
      const Encoding encoding = {type, 0.5F, static_cast<int32_t>(zero_point)};
      const Tensor q = quantize(input, type, QuantParams::per_tensor(0.5, zero_point));
      const Tensor back = dequantize(q);
      const Tensor again = requantize(q, other.type, QuantParams::per_tensor(3, -7));
      for (int64_t i = 0; i < input.size(); ++i) {
        const int32_t level = quantize_value(input.data<float>()[i], encoding);
        EXPECT_EQ(q[i].int_repr().item(), level);
        EXPECT_EQ(q[i].item(), dequantize_value(level, encoding));
        EXPECT_EQ(back[i].item(), q[i].item());
        EXPECT_EQ(again[i].int_repr().item(), requantize_value(level, encoding, other));
      }
    }
  }
}

TEST(QuantizeTensors, AddAndSubtractA32BitZeroPointIn64Bits) {
  EXPECT_EQ(quantize_value(0x1p31F, {DType::s32, 1, INT32_MIN}), 0);
  EXPECT_EQ(quantize_value(-1, {DType::s32, 1, INT32_MAX}), INT32_MAX - 1);
  EXPECT_EQ(dequantize_value(INT32_MAX, {DType::s32, 1, INT32_MIN}), 0x1p32F);
}

TEST(QuantizeTensors, MultiplyByTheReciprocalInAnyRoundingMode) {
  // The quotient is 127.499992, but the product with the reciprocal is 127.5.
  const Tensor input = tensor_of(DType::f32, {1}, {0.273939937F});
  for (const int mode : {FE_DOWNWARD, FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    expect_values(quantize(input, DType::u8, QuantParams::per_tensor(0.00214854861F, 0)), {128});
    EXPECT_EQ(quantize_value(0.273939937F, {DType::u8, 0.00214854861F, 0}), 128);
    EXPECT_EQ(std::fegetround(), mode);
  }
}

TEST(QuantizeTensors, KeepChannelsLastMemory) {
  Random random(1);
  const Tensor image = random_tensor(random, DType::f32, {2, 4, 5, 3}).permute({0, 3, 1, 2});
  const auto params = QuantParams::per_channel({0.01, 0.02, 0.03}, {1, 2, 3}, 1);
  const Tensor q = quantize(image, DType::s8, params);
  const Tensor plain = quantize(image.contiguous(), DType::s8, params);
  EXPECT_EQ(q.strides(), image.strides());
  EXPECT_EQ(dequantize(q).strides(), image.strides());
  EXPECT_EQ(requantize(q, DType::u8, params).strides(), image.strides());
  EXPECT_TRUE(plain.is_contiguous());
  EXPECT_EQ(q.quant_params(), params);
  expect_values(q, values_of(plain));
}

TEST(QuantizeTensors, WriteIntoViewsAndInPlace) {
  const Tensor memory = tensor_of(DType::u8, {2, 2}, {9, 9, 9, 9});
  const Tensor column = memory.select(1, 1).with_quant_params(QuantParams::per_tensor(0.5, 10));
  quantize_into(tensor_of(DType::f16, {2}, {1, -2}), column);
  expect_values(memory, {9, 12, 9, 6});
  const Tensor reals = Tensor::empty(DType::f32, {2});
  dequantize_into(column, reals);
  expect_values(reals, {1, -2});
  requantize_into(memory.with_quant_params(QuantParams::per_tensor(2, 0)),
                  memory.with_quant_params(QuantParams::per_tensor(1, 1)));
  expect_values(memory, {19, 25, 19, 13});
}

TEST(QuantizeTensors, RefuseBadArguments) {
  const Tensor reals = tensor_of(DType::f32, {2}, {1, 2});
  const Tensor q = quantize(reals, DType::u8, QuantParams::per_tensor(1, 0));
  for (const float scale : {0.0F, -1.0F, std::nanf("")}) {
    expect_error([&] { quantize(reals, DType::u8, QuantParams::per_tensor(scale, 0)); },
                 "scale is");
    expect_error([&] { requantize(q, DType::u8, QuantParams::per_tensor(scale, 0)); }, "scale is");
    expect_error([&] { quantize_value(1, {DType::u8, scale, 0}); }, "scale");
  }
  expect_error([&] { quantize(reals, DType::s4, QuantParams::per_tensor(1, 8)); },
               "quantize: a zero point is 8, but s4 holds -8 to 7");
  expect_error([&] { quantize(q, DType::u8, q.quant_params()); }, "is a quantized tensor");
  expect_error([&] { dequantize(q.int_repr()); }, "dequantize: the input must be a quantized");
  expect_error([&] { dequantize(q, DType::s32); },
               "the output is s32, but must be f32, f16 or bf16");
  expect_error([&] { quantize_into(reals[0], q); }, "the output has shape [2]");
  expect_error([] { quantize_value(1, {}); }, "f32 is not a quantized type");
  expect_error([] { dequantize_value(256, {DType::u8}); }, "value is 256");
}

}  // namespace
}  // namespace lowbit::test
