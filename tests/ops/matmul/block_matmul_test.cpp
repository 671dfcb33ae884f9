#include "ops/matmul/block_matmul.h"
#include "ops/embedding/quantized_gather.h"

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

#include "ops/elementwise/cast.h"
#include "support/harness.h"
#include "tensor/dtype.h"

namespace lowbit::test {
namespace {

using ops::BlockArithmetic;

// A matrix with its numbers in plain lists.
struct Weights {
  Weights(Random& random, DType type, std::optional<DType> zero_type, const Shape& shape,
          int64_t block_size)
      : depth(static_cast<size_t>(shape[1])),
        block(static_cast<size_t>(block_size)),
        matrix{random_tensor(random, type, shape), shape[1], 1, block_size} {
    matrix.scales = random_tensor(random, DType::f32, matrix.tiles());
    if (matrix.scales.size() > 0) *matrix.scales.data<float>() = 0;
    matrix.default_zero_point = 3;
    if (zero_type) matrix.zero_points = random_tensor(random, *zero_type, matrix.tiles());
    levels = ops::elements_as<int32_t>(matrix.levels);
    scales = ops::elements_as<float>(matrix.scales);
    zero_points =
        zero_type ? ops::elements_as<float>(*matrix.zero_points) : std::vector(scales.size(), 3.0F);
  }

  size_t tile(size_t row, size_t k) const { return row * ceil_div(depth, block) + k / block; }
  float at(size_t row, size_t k) const {
    return (static_cast<float>(levels[row * depth + k]) - zero_points[tile(row, k)]) *
           scales[tile(row, k)];
  }

  size_t depth;
  size_t block;
  ops::QuantizedMatrix matrix;
  std::vector<int32_t> levels;
  std::vector<float> scales;
  std::vector<float> zero_points;
};

float stored(float value, DType type) {
  return type == DType::f16 ? to_float(to_half(value)) : value;
}

float float_dot(const float* x, const Weights& weights, size_t output, DType weight_type) {
  float sum = 0;
  for (size_t k = 0; k < weights.depth; ++k) {
    sum = std::fma(x[k], stored(weights.at(output, k), weight_type), sum);
  }
  return sum;
}

float integer_dot(const float* x, const Weights& weights, size_t output) {
  const int offset = static_cast<int>(-range_of(weights.matrix.levels.dtype()).min);
  float sum = 0;
  for (size_t first = 0; first < weights.depth; first += weights.block) {
    const size_t end = std::min(first + weights.block, weights.depth);
    float largest = 0;
    for (size_t k = first; k < end; ++k) largest = std::max(largest, std::abs(x[k]));
    int64_t dot = 0;
    int64_t total = 0;
    for (size_t k = first; k < end; ++k) {
      const int64_t level = std::lrint(x[k] * std::min(127 / largest, FLT_MAX));
      dot += level * (weights.levels[output * weights.depth + k] + offset);
      total += level;
    }
    const size_t tile = weights.tile(output, first);
    const float centred = std::fma(-(weights.zero_points[tile] + static_cast<float>(offset)),
                                   static_cast<float>(total), static_cast<float>(dot));
    sum = std::fma(centred, largest / 127 * weights.scales[tile], sum);
  }
  return sum;
}

struct BlockCase {
  DType type = DType::f32;
  BlockArithmetic arithmetic = BlockArithmetic::floats;
  std::optional<Tensor> bias = {};
};

Tensor multiply(const ops::QuantizedMatrix& matrix, const BlockCase& how,
                const std::vector<Tensor>& inputs) {
  const ops::ProductSpec spec = {.input = {how.type},
                                 .output = {how.type},
                                 .bias = how.bias,
                                 .residual = ops::Residual{{how.type}, {how.type}}};
  return run_everywhere(
      [&](const auto& table) {
        return ops::prepare_block_matmul(matrix, how.arithmetic, spec, table);
      },
      inputs, how.type);
}

void check(Random& random, const Weights& weights, BlockCase spec, int64_t rows) {
  const int64_t outputs = weights.matrix.rows();
  spec.bias = random_tensor(random, spec.type, {outputs});
  std::vector inputs = {random_tensor(random, spec.type, {rows, weights.matrix.columns})};
  if (random_int(random, 0, 1) == 1) {
    inputs.push_back(random_tensor(random, spec.type, {rows, outputs}));
  }
  const auto x = ops::elements_as<float>(inputs[0]);
  const auto bias = ops::elements_as<float>(*spec.bias);
  const auto residual = ops::elements_as<float>(inputs.back());
  const DType weight_type =
      spec.arithmetic == BlockArithmetic::rounded_weights ? DType::f16 : DType::f32;
  std::vector<double> expected;
  for (size_t at = 0; at < static_cast<size_t>(rows * outputs); ++at) {
    const float* row = x.data() + at / bias.size() * weights.depth;
    const size_t output = at % bias.size();
    const float sum = spec.arithmetic == BlockArithmetic::integers
                          ? integer_dot(row, weights, output)
                          : float_dot(row, weights, output, weight_type);
    const float result = stored(sum + bias[output], spec.type);
    expected.push_back(inputs.size() == 2 ? stored(result + residual[at], spec.type) : result);
  }
  expect_values(multiply(weights.matrix, spec, inputs), expected);
}

TEST(BlockMatMul, FollowsItsFormulasInEveryFormat) {
  using enum DType;
  Random random(1);
  const std::vector<std::pair<DType, std::optional<DType>>> formats = {
      {u2, {}}, {u2, u2}, {s2, s2}, {u4, {}},  {u4, u4}, {u4, f32},
      {s4, s4}, {u8, {}}, {u8, u8}, {u8, f16}, {s8, s8}};
  for (const auto& [type, zero_type] : formats) {
    for (const int64_t block : {3, 16, 32, 256, 1000}) {
      const Weights weights(random, type, zero_type,
                            {random_int(random, 1, 80), random_int(random, 1, 300)}, block);
      for (const auto arithmetic :
           {BlockArithmetic::floats, BlockArithmetic::rounded_weights, BlockArithmetic::integers}) {
        SCOPED_TRACE(text(type, " in blocks of ", block, ", way ", static_cast<int>(arithmetic)));
        const BlockCase spec = {random_int(random, 0, 2) == 0 ? f16 : f32, arithmetic};
        check(random, weights, spec, 1);
        check(random, weights, spec, random_int(random, 2, 9));
      }
    }
  }
}

TEST(BlockMatMul, TakesManyRowsLongRowsAndEmptyOnes) {
  Random random(2);
  for (const auto arithmetic : {BlockArithmetic::floats, BlockArithmetic::integers}) {
    const BlockCase spec = {.arithmetic = arithmetic};
    check(random, {random, DType::u4, {}, {67, 40}, 16}, spec, 200);
    check(random, {random, DType::u4, DType::u4, {9, 2500}, 512}, spec, 3);
    check(random, {random, DType::u4, {}, {5, 0}, 16}, spec, 3);
    check(random, {random, DType::u4, {}, {5, 8}, 16}, spec, 0);
  }
}

TEST(BlockMatMul, TakesTheZeroPointOffAnEightBitInputExactly) {
  using enum DType;
  Random random(4);
  for (const DType type : {u2, s4, u8}) {
    for (const Encoding input : {Encoding{u8, 0.5F, 255}, Encoding{s8, 0.25F, -7}}) {
      for (const int64_t block : {3, 32, 200}) {
        const Weights weights(random, type, type, {35, 130}, block);
        const Tensor x = random_tensor(random, input.type, {random_int(random, 1, 7), 130});
        const auto levels = ops::elements_as<int32_t>(x);
        std::vector<double> expected;
        for (size_t at = 0; at < levels.size() / 130 * 35; ++at) {
          float sum = 0;
          for (size_t first = 0; first < 130; first += weights.block) {
            const size_t tile = weights.tile(at % 35, first);
            int64_t dot = 0;
            for (size_t k = first; k < std::min<size_t>(first + weights.block, 130); ++k) {
              dot += (levels[at / 35 * 130 + k] - input.zero_point) *
                     (weights.levels[at % 35 * 130 + k] -
                      static_cast<int64_t>(weights.zero_points[tile]));
            }
            sum = std::fma(static_cast<float>(dot), input.scale * weights.scales[tile], sum);
          }
          expected.push_back(sum);
        }
        const auto prepare = [&](const auto& table) {
          return ops::prepare_block_matmul(weights.matrix, BlockArithmetic::integers,
                                           {.input = input}, table);
        };
        expect_values(run_everywhere(prepare, {x}, f32), expected);
      }
    }
  }
}

TEST(BlockMatMul, TheLargestLevelsDoNotOverflowInAnyWidth) {
  for (const DType type : {DType::u2, DType::u4, DType::u8}) {
    for (const int64_t rows : {1, 2}) {
      const auto top = static_cast<double>(range_of(type).max);
      const ops::QuantizedMatrix matrix = {ops::filled(type, {1, 65536}, top), 65536, 1, 65536,
                                           ops::filled(DType::f32, {1, 1}, 1)};
      expect_values(multiply(matrix, {.arithmetic = BlockArithmetic::integers},
                             {ops::filled(DType::f32, {rows, 65536}, -127)}),
                    std::vector(rows, -127 * top * 65536));
    }
  }
}

TEST(BlockMatMul, IntegerSumsDoNotSaturateAndKeepZerosAndNans) {
  const ops::QuantizedMatrix matrix = {ops::filled(DType::u8, {1, 16}, 255), 16, 1, 16,
                                       ops::filled(DType::f32, {1, 1}, 1)};
  std::vector<double> rows(64, 127);
  std::fill_n(rows.begin() + 16, 16, 0);
  rows[40] = NAN;
  rows[60] = INFINITY;
  expect_values(multiply(matrix, {.arithmetic = BlockArithmetic::integers},
                         {tensor_of(DType::f32, {4, 16}, rows)}),
                {16 * 127 * 255, 0, NAN, NAN});
}

TEST(QuantizedGather, DequantizesTheListedRows) {
  Random random(3);
  for (const DType type : {DType::u2, DType::s2, DType::u4, DType::s4, DType::u8, DType::s8}) {
    for (const int64_t block : {1, 3, 32, 400}) {
      const DType output = block == 32 ? DType::f16 : DType::f32;
      const Weights weights(random, type, block == 3 ? std::nullopt : std::optional(type), {4, 301},
                            block);
      std::vector<double> expected;
      for (const size_t row : {3, 0, 1, 3}) {
        for (size_t k = 0; k < 301; ++k) expected.push_back(stored(weights.at(row, k), output));
      }
      const auto prepare = [&](const auto& table) {
        return ops::prepare_quantized_gather(weights.matrix, DType::s64, output, table);
      };
      expect_values(run_everywhere(prepare, {tensor_of(DType::s64, {4}, {3, 0, 1, -1})}, output),
                    expected);
    }
  }
}

}  // namespace
}  // namespace lowbit::test
