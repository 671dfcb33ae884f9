#include "ops/matmul/matmul.h"

#include <gtest/gtest.h>

#include <numeric>

#include "ops/elementwise/cast.h"
#include "support/product_reference.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::test {
namespace {

const ops::Window kOneTap = {.strides = {1}, .dilations = {1}, .padding = {0, 0}};

ConvolutionCase as_convolution(const Tensor& input, const Tensor& weights,
                               const ops::ProductSpec& spec) {
  const int64_t depth = weights.shape()[1];
  return {input.reshape({input.shape()[0], 1, depth}),
          weights.reshape({weights.shape()[0], 1, depth}),
          {kOneTap, 1, spec}};
}

Tensor multiply(const Tensor& input, const Tensor& weights, const ops::ProductSpec& spec) {
  return run_everywhere(
      [&](const auto& table) { return ops::prepare_matmul(weights, spec, table); }, {input},
      spec.output.type);
}

void check_product(const Tensor& input, const Tensor& weights, const ops::ProductSpec& spec) {
  expect_values(multiply(input, weights, spec),
                reference_convolution(as_convolution(input, weights, spec)));
}

Tensor filled(DType type, const Shape& shape, double value) {
  return tensor_of(type, shape, std::vector(static_cast<size_t>(element_count(shape)), value));
}

const ops::ProductSpec kSums = {.input = {DType::u8}, .output = {DType::s32}};

TEST(MatMul, EveryTileShape) {
  Random random(1);
  for (const bool is_integer : {false, true}) {
    for (int64_t rows = 1; rows <= 17; ++rows) {
      for (const int64_t columns : {1, 8, 16, 23, 32, 48, 64, 77, 129}) {
        const int64_t depth = random_int(random, 1, 70);
        check_convolution(
            random_case(random, is_integer, {rows, 1, depth}, {columns, 1, depth}, kOneTap, 1));
      }
    }
  }
}

TEST(MatMul, KeepsLeadingAxesAndTakesTransposedWeights) {
  Random random(2);
  const Tensor input = random_tensor(random, DType::u8, {2, 3, 10});
  const Tensor weights = random_tensor(random, DType::s8, {10, 7}).permute({1, 0});
  const Tensor output = multiply(input, weights, kSums);
  EXPECT_EQ(output.shape(), (Shape{2, 3, 7}));
  expect_values(output,
                reference_convolution(as_convolution(input.reshape({6, 10}), weights, kSums)));
  expect_values(ops::prepare_matmul(weights, kSums)->unpack(), values_of(weights));
}

Tensor converted(const Tensor& from, DType type) {
  Tensor to = Tensor::empty(type, from.shape());
  ops::cast_elements(from, type, to.raw_data());
  return to;
}

// Few rows widen the weights as they go, and many share what their first tile has widened.
TEST(MatMul, HalfWeightsGiveTheBitsOfWidenedOnes) {
  Random random(3);
  const ops::ProductSpec spec = {.input = {DType::f32}, .output = {DType::f32}};
  for (const DType type : {DType::f16, DType::bf16}) {
    for (const auto [rows, depth, columns] : std::vector<std::array<int64_t, 3>>{{1, 37, 77},
                                                                                 {2, 1, 1},
                                                                                 {5, 9, 48},
                                                                                 {6, 16, 64},
                                                                                 {7, 3, 23},
                                                                                 {33, 2500, 9},
                                                                                 {200, 5, 33},
                                                                                 {1, 11, 300}}) {
      const Tensor input = random_tensor(random, DType::f32, {rows, depth});
      const Tensor values = random_tensor(random, DType::f32, {depth, columns});
      *values.data<float>() = 0x1p-24F;  // Subnormal in f16.
      const Tensor stored = converted(values, type).permute({1, 0});
      const Tensor wide = converted(stored, DType::f32);
      for (const Tensor& weights : {stored, stored.clone()}) {
        expect_values(multiply(input, weights, spec),
                      reference_convolution(as_convolution(input, wide, spec)));
        expect_values(converted(ops::prepare_matmul(weights, spec)->unpack(), DType::f32),
                      values_of(wide));
      }
    }
  }
}

TEST(MatMul, LargestPairDoesNotSaturate) {
  expect_values(multiply(filled(DType::u8, {1, 2}, 255), filled(DType::s8, {1, 2}, 127), kSums),
                {64770});
}

// The quick dot product is safe up to a pair sum of 256, and must leave the step out from 257 on.
TEST(MatMul, PairsAroundTheSaturationBound) {
  for (const double weight : {-128.0, 127.0}) {
    for (const int second : {0, 1, 2, 3, 4, 255}) {
      for (const int at : {0, 2, 30, 32, 62, 98}) {
        const Tensor input = filled(DType::u8, {7, 100}, 1);
        input.data<uint8_t>()[300 + at] = 255;
        input.data<uint8_t>()[301 + at] = static_cast<uint8_t>(second);
        check_product(input, filled(DType::s8, {19, 100}, weight), kSums);
      }
    }
  }
}

TEST(MatMul, AnyShareOfLargeActivations) {
  Random random(3);
  for (const int64_t per_thousand : {0, 3, 20, 35, 45, 200, 1000}) {
    const Tensor input = random_tensor(random, DType::u8, {210, 203});
    for (int64_t i = 0; i < input.size(); ++i) {
      auto& value = input.data<uint8_t>()[i];
      value = random_int(random, 0, 999) < per_thousand ? value | 0xC0 : value & 0x7F;
    }
    check_product(input, random_tensor(random, DType::s8, {40, 203}), kSums);
  }
}

// Rows that gather around a level are lowered to 75. One pair takes each value near where a byte
// would wrap or the pair would saturate.
TEST(MatMul, PairsAroundTheBoundsOfLoweredRows) {
  for (const double weight : {-128.0, 127.0}) {
    for (const int centre : {140, 203, 250}) {
      const Tensor input = filled(DType::u8, {256, 299}, centre);
      for (int row = 0; row < 256; ++row) {
        auto* bytes = input[row].data<uint8_t>();
        bytes[row] = static_cast<uint8_t>(row);
        bytes[row ^ 1] = 255;
        bytes[298] = static_cast<uint8_t>(row);
      }
      check_product(input, filled(DType::s8, {9, 299}, weight), kSums);
    }
  }
}

TEST(MatMul, ActivationsGatheredAroundAnyLevel) {
  Random random(13);
  const ops::Window window = {.strides = {1}, .dilations = {2}, .padding = {1, 1}};
  for (int round = 0; round < 40; ++round) {
    const int64_t depth = round == 0 ? 11001 : random_int(random, 1, 99);
    ConvolutionCase layer =
        random_case(random, true, {1, round == 0 ? 9 : 70, depth}, {21, 3, depth}, window, 1);
    const int64_t centre = random_int(random, 115, 225);
    auto* bytes = static_cast<uint8_t*>(layer.input.raw_data());
    for (int64_t i = 0; i < layer.input.size(); ++i) {
      if (random_int(random, 0, 299) == 0) continue;
      bytes[i] = static_cast<uint8_t>(centre + random_int(random, -30, 30)) ^
                 ops::sign_flip(layer.input.dtype());
    }
    check_convolution(layer);
  }
}

// 255 x 255 x 33025 is the last such sum that fits 32 bits.
// Equal activations against equal weights meet the bound of Cauchy-Schwarz, so at some level eight
// products first leave 16 bits. Each level is tried in each group of steps, from several centres.
TEST(MatMul, GroupsAroundTheBoundOf16BitSums) {
  for (const double weight : {-128.0, -33.0, 32.0, 33.0, 64.0, 127.0}) {
    for (const int centre : {0, 40, 128, 200}) {
      const Tensor input = filled(DType::u8, {256, 1000}, centre);
      for (int level = 0; level < 256; ++level) {
        std::fill_n(input[level].data<uint8_t>() + ptrdiff_t{level % 62} * 16, 16,
                    static_cast<uint8_t>(level));
      }
      const std::vector<double> values = values_of(input);
      std::vector<double> expected;
      for (auto row = values.begin(); row != values.end(); row += 1000) {
        expected.insert(expected.end(), 33, weight * std::accumulate(row, row + 1000, 0.0));
      }
      expect_values(multiply(input, filled(DType::s8, {33, 1000}, weight), kSums), expected);
    }
  }
}

// One large group of weights must set the limit for its own activations, in whichever panel it is.
TEST(MatMul, EachGroupOfWeightsHasItsOwnLimit) {
  for (const int64_t depth : {16, 43, 80}) {
    for (int64_t first = 0; first + 16 <= depth; first += 16) {
      for (const int64_t pair : {0, 2}) {
        const Tensor weights = filled(DType::s8, {70, depth}, 1);
        const Tensor input = filled(DType::u8, {64, depth}, 0);
        for (int64_t at = first + pair; at < first + 16; at += 4) {
          std::fill_n(weights[69 - first / 2].data<int8_t>() + at, 2, int8_t{-128});
          std::fill_n(input[5].data<uint8_t>() + at, 2, uint8_t{33});
          std::fill_n(input[63].data<uint8_t>() + at, 2, uint8_t{100});
        }
        check_product(input, weights, kSums);
      }
    }
  }
}

TEST(MatMul, OneRowTakesSeveralPanelsAtOnce) {
  Random random(6);
  for (const bool is_integer : {false, true}) {
    for (const int64_t columns : {64, 255, 256, 600}) {
      for (const int64_t depth : {1, 7, 130}) {
        check_convolution(
            random_case(random, is_integer, {1, 1, depth}, {columns, 1, depth}, kOneTap, 1));
      }
    }
  }
}

TEST(BatchedMatMul, OneRowReadsItsMatrixInPlace) {
  Random random(7);
  const ops::ProductSpec spec = {.input = {DType::f32}, .output = {DType::f32}};
  for (const bool is_transposed : {false, true}) {
    for (const int64_t columns : {1, 9, 64, 205, 530}) {
      for (const int64_t depth : {1, 4, 23}) {
        const Tensor row = random_tensor(random, DType::f32, {1, depth});
        const Tensor weights = random_tensor(random, DType::f32, {columns, depth});
        const auto prepare = [&](const kernels::Table& table) {
          return ops::prepare_batched_matmul({spec.input, spec.input, spec.output, is_transposed},
                                             table);
        };
        expect_values(run_everywhere(
                          prepare, {row, is_transposed ? weights : weights.permute({1, 0}).clone()},
                          DType::f32),
                      reference_convolution(as_convolution(row, weights, spec)));
      }
    }
  }
}

TEST(MatMul, SumsBeyondInt32AreWidenedOrWrap) {
  for (const int64_t depth : {33025, 33026, 100001}) {
    const Tensor input = filled(DType::u8, {2, depth}, 255);
    const Tensor weights = filled(DType::s8, {3, depth}, -128);
    input.data<uint8_t>()[depth] = 17;
    for (const Encoding output : {Encoding{DType::f32}, {DType::s8, 6e7F, 5}, {DType::s32}}) {
      check_product(input, weights,
                    {.input = {DType::u8},
                     .output = output,
                     .weight_zero_points = {127, 127, 0},
                     .bias = tensor_of(DType::s32, {3}, {0, 5, -7})});
    }
  }
}

TEST(MatMul, NoDepthGivesTheBias) {
  const Tensor bias = tensor_of(DType::f32, {2}, {1.5, -2});
  const Tensor input = Tensor::empty(DType::f32, {2, 0});
  expect_values(multiply(input, input, {}), {0, 0, 0, 0});
  expect_values(multiply(input, input, {.bias = bias}), {1.5, -2, 1.5, -2});
}

Tensor multiply_inputs(const Tensor& a, const Tensor& b, const ops::BatchedMatMulSpec& spec) {
  return run_everywhere([&](const auto& table) { return ops::prepare_batched_matmul(spec, table); },
                        {a, b}, spec.output.type);
}

// [2, 1, rows, depth] times [3, depth, columns].
void check_batched(Random& random, const ops::BatchedMatMulSpec& spec, int64_t rows, int64_t depth,
                   int64_t columns) {
  const Tensor a = random_tensor(random, spec.a.type, {2, 1, rows, depth});
  const Tensor filters = random_tensor(random, spec.b.type, {3, columns, depth});
  const ops::ProductSpec product = {spec.a, spec.output, {spec.b.scale}, {spec.b.zero_point}};
  std::vector<double> expected;
  for (int64_t i = 0; i < 2; ++i) {
    for (int64_t j = 0; j < 3; ++j) {
      const auto part = reference_convolution(
          as_convolution(a.select(0, i).select(0, 0), filters.select(0, j), product));
      expected.insert(expected.end(), part.begin(), part.end());
    }
  }
  const Tensor output =
      multiply_inputs(a, spec.transpose_b ? filters : filters.permute({0, 2, 1}), spec);
  EXPECT_EQ(output.shape(), (Shape{2, 3, rows, columns}));
  expect_values(output, expected);
}

TEST(BatchedMatMul, BroadcastsInEveryType) {
  Random random(4);
  const Encoding unsigned_bytes = {DType::u8, 0.02F, 100};
  const Encoding signed_bytes = {DType::s8, 0.01F, -9};
  for (ops::BatchedMatMulSpec spec : std::vector<ops::BatchedMatMulSpec>{
           {},
           {{DType::f16}, {DType::f16}, {DType::f16}},
           {unsigned_bytes, signed_bytes, {DType::s32}},
           {signed_bytes, unsigned_bytes, {DType::f32}},
           {unsigned_bytes, unsigned_bytes, {DType::u8, 0.2F, 120}}}) {
    for (const bool transpose_b : {false, true}) {
      spec.transpose_b = transpose_b;
      check_batched(random, spec, random_int(random, 1, 20), random_int(random, 1, 50),
                    random_int(random, 1, 150));
      check_batched(random, spec, 2, 263, 67);
    }
    check_batched(random, spec, 16, 0, 16);
  }
  check_batched(random, {{DType::u8}, {DType::u8}, {DType::f32}}, 1, 140000, 2);
}

TEST(BatchedMatMul, VectorsLoseTheirAxis) {
  const Tensor vector = tensor_of(DType::f32, {2}, {1, 2});
  const Tensor matrix = tensor_of(DType::f32, {2, 2}, {1, 2, 3, 4});
  expect_values(multiply_inputs(vector, matrix, {}), {7, 10});
  expect_values(multiply_inputs(matrix, vector, {}), {5, 11});
  EXPECT_EQ(multiply_inputs(vector, vector, {}).shape(), Shape{});
  expect_error(
      [] {
        ops::prepare_batched_matmul({})->reshape(std::vector<Shape>{{2, 3}, {4, 5}});
      },
      "3 columns meet 4 rows");
}

}  // namespace
}  // namespace lowbit::test
