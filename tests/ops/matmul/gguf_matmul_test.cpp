// The kernels against the decoders of single elements, which the Python tests hold against the gguf
// package.
#include "ops/matmul/gguf_matmul.h"
#include "ops/embedding/gguf_gather.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ops/elementwise/cast.h"
#include "support/gguf_writer.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

struct StoredMatrix {
  const ops::GgufFormat& format;
  int64_t rows;
  int64_t columns;
  std::string bytes;

  float at(size_t row, size_t column) const {
    const size_t index = row * static_cast<size_t>(columns) + column;
    const auto* blocks = reinterpret_cast<const uint8_t*>(bytes.data());
    return format.decode(blocks + index / format.elements * format.bytes, index % format.elements);
  }
  ops::GgufMatrix packed(const kernels::Table& table) const {
    return ops::pack_gguf_matrix({format, rows, columns, table}, std::as_bytes(std::span(bytes)));
  }
  std::vector<double> times(const Tensor& x, ops::GgufArithmetic arithmetic) const {
    const auto prepare = [&](const kernels::Table& table) {
      return ops::prepare_gguf_matmul(packed(table), arithmetic, {{DType::f32}, {DType::f32}});
    };
    return values_of(run_everywhere(prepare, {x}, DType::f32));
  }
};

StoredMatrix random_matrix(Random& random, const BlockType& type, int64_t rows) {
  const ops::GgufFormat& format = ops::gguf_format(type.name);
  const int64_t columns = format.elements == 32 ? 288 : 512;
  return {format, rows, columns, random_blocks(random, type, static_cast<size_t>(rows * columns))};
}

// The rows are rounded as the formula says, and all else is in f64.
void expect_integer_product(const StoredMatrix& weights, const Tensor& x) {
  const std::vector<double> actual = weights.times(x, ops::GgufArithmetic::integers);
  const auto depth = static_cast<size_t>(weights.columns);
  for (size_t at = 0; at < actual.size(); ++at) {
    const float* row = x.data<float>() + at / weights.rows * depth;
    double sum = 0;
    double size = 0;
    for (size_t first = 0; first < depth; first += 32) {
      float largest = 0;
      for (size_t k = first; k < first + 32; ++k) largest = std::max(largest, std::abs(row[k]));
      for (size_t k = first; k < first + 32; ++k) {
        const double term = static_cast<double>(std::rint(row[k] * (127 / largest))) *
                            (largest / 127) * weights.at(at % weights.rows, k);
        sum += term;
        size += std::abs(term);
      }
    }
    ASSERT_NEAR(actual[at], sum, 1e-6 * size) << weights.format.name << " at " << at;
  }
}

TEST(GgufMatMul, FollowsItsFormulaWithTheSameBitsForAnyNumberOfRows) {
  Random random(1);
  for (const BlockType& type : kBlockTypes) {
    const StoredMatrix weights = random_matrix(random, type, 67);
    const Tensor x = random_tensor(random, DType::f32, {7, weights.columns});
    expect_integer_product(weights, x);
    const std::vector<double> all = weights.times(x, ops::GgufArithmetic::integers);
    EXPECT_EQ(weights.times(x.slice(0, 0, 1), ops::GgufArithmetic::integers),
              std::vector(all.begin(), all.begin() + weights.rows));
  }
}

TEST(GgufMatMul, TakesMoreRowsThanABox) {
  Random random(2);
  const StoredMatrix weights = random_matrix(random, kBlockTypes[0], 3);
  expect_integer_product(weights, random_tensor(random, DType::f32, {131, weights.columns}));
}

// The least and the greatest levels, and IQ4's, against rows of all 127 and all -127.
TEST(GgufMatMul, SixteenBitSumsHoldTheLargestProducts) {
  Random random(3);
  for (const BlockType& type : kBlockTypes) {
    for (const int byte : {0x00, 0x7F, 0x80, 0xFF}) {
      StoredMatrix weights = random_matrix(random, type, 2);
      for (size_t at = 0; at < weights.bytes.size(); ++at) {
        const size_t half = at % weights.format.bytes / 2 * 2;
        if (half != type.f16_scales[0] && half != type.f16_scales[1]) {
          weights.bytes[at] = static_cast<char>(byte);
        }
      }
      for (const double value : {1.0, -1.0}) {
        for (const int64_t rows : {1, 4}) {
          expect_integer_product(weights, ops::filled(DType::f32, {rows, weights.columns}, value));
        }
      }
    }
  }
}

TEST(GgufMatMul, KeepsZerosAndNans) {
  Random random(4);
  for (const BlockType& type : kBlockTypes) {
    const StoredMatrix weights = random_matrix(random, type, 1);
    const Tensor x = ops::filled(DType::f32, {3, weights.columns}, 0);
    x[1].data<float>()[40] = NAN;
    x[2].data<float>()[270] = INFINITY;
    expect_values(tensor_of(DType::f32, {3}, weights.times(x, ops::GgufArithmetic::integers)),
                  {0, NAN, NAN});
  }
}

TEST(GgufMatMul, InFloatsIsTheProductWithTheDequantizedWeights) {
  Random random(5);
  for (const BlockType& type : kBlockTypes) {
    const StoredMatrix weights = random_matrix(random, type, 19);
    const Tensor x = random_tensor(random, DType::f32, {3, weights.columns});
    std::vector<double> expected;
    for (int64_t at = 0; at < 3 * weights.rows; ++at) {
      const float* row = x.data<float>() + at / weights.rows * weights.columns;
      float sum = 0;
      for (int64_t k = 0; k < weights.columns; ++k) {
        sum = std::fma(row[k], weights.at(at % weights.rows, k), sum);
      }
      expected.push_back(sum);
    }
    EXPECT_EQ(weights.times(x, ops::GgufArithmetic::floats), expected) << type.name;
  }
}

TEST(GgufGather, DequantizesTheListedRows) {
  Random random(6);
  for (const BlockType& type : kBlockTypes) {
    const StoredMatrix table = random_matrix(random, type, 70);
    std::vector<double> expected;
    for (const size_t row : {9, 0, 69}) {
      for (int64_t k = 0; k < table.columns; ++k) expected.push_back(table.at(row, k));
    }
    const auto prepare = [&](const kernels::Table& kernels) {
      return ops::prepare_gguf_gather(table.packed(kernels), DType::s32);
    };
    expect_values(run_everywhere(prepare, {tensor_of(DType::s32, {3}, {9, 0, -1})}, DType::f32),
                  expected);
  }
}

}  // namespace
}  // namespace lowbit::test
