#include "ops/embedding/embedding_bag.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "ops/elementwise/cast.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

constexpr int64_t kTableRows = 9;

// Its inputs are the table's bytes, rows of indices and their weights, so that all lie between
// guard pages.
class GuardedBags final : public ops::Prepared {
 public:
  GuardedBags(const ops::BagTable& table, ops::BagMode mode, const kernels::Table& kernels)
      : table_(table), spec_{.mode = mode, .padding = 4}, kernels_(kernels) {}

  ops::Step reshape(std::span<const Shape> inputs) const override {
    const auto columns = static_cast<int64_t>(table_.layout.columns);
    const auto bags = static_cast<size_t>(inputs[1][0]);
    const size_t count = bags * static_cast<size_t>(inputs[1][1]);
    const auto run = [=, this](const ops::Buffers& buffers, Executor& executor) {
      ops::BagTable table = table_;
      table.data = static_cast<const std::byte*>(buffers.inputs[0]);
      ops::run_bags(table, spec_,
                    {.indices = {DType::s32, buffers.inputs[1], count},
                     .bags = bags,
                     .weights = static_cast<const float*>(buffers.inputs[2]),
                     .output = buffers.outputs[0],
                     .output_stride = columns * ptrdiff_t{sizeof(float)}},
                    executor, kernels_);
    };
    return {.output_shape = {inputs[1][0], columns}, .run = run};
  }

 private:
  ops::BagTable table_;
  ops::BagSpec spec_;
  const kernels::Table& kernels_;
};

void check_bags(Random& random, const ops::BagTable& table, const std::vector<float>& values) {
  constexpr size_t kBags = 70;
  constexpr size_t kLength = 5;
  std::vector<double> indices(kBags * kLength);
  for (double& index : indices) index = static_cast<double>(random_int(random, 0, kTableRows - 1));
  const Tensor weights = random_tensor(random, DType::f32, {kBags, kLength});
  const Tensor bytes =
      Tensor::wrap(const_cast<std::byte*>(table.data), DType::u8, {kTableRows * table.row_stride});
  const size_t columns = table.layout.columns;
  for (const auto mode : {ops::BagMode::sum, ops::BagMode::mean, ops::BagMode::max}) {
    std::vector<double> expected;
    for (size_t at = 0; at < kBags * columns; ++at) {
      float sum = 0;
      float largest = -INFINITY;
      float count = 0;
      for (size_t i = at / columns * kLength; i < (at / columns + 1) * kLength; ++i) {
        if (indices[i] == 4) continue;
        const float value = values[static_cast<size_t>(indices[i]) * columns + at % columns];
        sum = std::fma(weights.data<float>()[i], value, sum);
        largest = std::max(largest, value);
        ++count;
      }
      expected.push_back(mode == ops::BagMode::sum   ? sum
                         : mode == ops::BagMode::max ? largest
                                                     : sum / count);
    }
    const auto prepare = [&](const kernels::Table& kernels) {
      return std::make_unique<GuardedBags>(table, mode, kernels);
    };
    expect_values(
        run_everywhere(prepare, {bytes, tensor_of(DType::s32, {kBags, kLength}, indices), weights},
                       DType::f32),
        expected);
  }
}

std::vector<float> fused_values(const Tensor& packed, int bits, int64_t columns) {
  std::vector<float> values;
  for (int64_t row = 0; row < kTableRows; ++row) {
    const uint8_t* levels = packed[row].data<uint8_t>();
    float params[2];
    Half halves[2];
    if (bits == 8) {
      std::memcpy(params, levels + columns, sizeof(params));
    } else {
      std::memcpy(halves, levels + columns * bits / 8, sizeof(halves));
      for (size_t i = 0; i < 2; ++i) params[i] = to_float(halves[i]);
    }
    for (int64_t bit = 0; bit < columns * bits; bit += bits) {
      const int level = levels[bit / 8] >> bit % 8 & ((1 << bits) - 1);
      values.push_back(std::fma(static_cast<float>(level), params[0], params[1]));
    }
  }
  return values;
}

TEST(EmbeddingBag, FollowsItsFormulaForFloatAndFusedRows) {
  Random random(1);
  for (const int64_t columns : {4, 28, 248}) {
    for (const DType type : {DType::f32, DType::f16}) {
      const Tensor floats = random_tensor(random, type, {kTableRows, columns});
      check_bags(random, ops::table_view(floats, 0), ops::elements_as<float>(floats));
    }
    for (const int bits : {8, 4, 2}) {
      const Tensor packed = ops::fused_rows(
          random_tensor(random, DType::f32, {kTableRows, columns}), bits, calling_thread());
      check_bags(random, ops::table_view(packed, bits), fused_values(packed, bits, columns));
    }
  }
}

TEST(EmbeddingBag, FollowsItsFormulaForAModelsTable) {
  Random random(2);
  constexpr int64_t kColumns = 75;
  for (const DType type : {DType::s8, DType::u8, DType::s4, DType::u2}) {
    for (const int64_t block : {9, 32, 200}) {
      ops::QuantizedMatrix matrix = {random_tensor(random, type, {kTableRows, kColumns}), kColumns,
                                     1, block};
      matrix.scales = random_tensor(random, DType::f32, matrix.tiles());
      matrix.zero_points = random_tensor(random, type, matrix.tiles());
      const auto scales = ops::elements_as<float>(matrix.scales);
      const auto zero_points = ops::elements_as<float>(*matrix.zero_points);
      std::vector<float> values = ops::elements_as<float>(matrix.levels);
      for (int64_t at = 0; at < kTableRows * kColumns; ++at) {
        const int64_t tile = at / kColumns * matrix.tiles()[1] + at % kColumns / block;
        values[at] = (values[at] - zero_points[tile]) * scales[tile];
      }
      check_bags(random, ops::AffineTable(matrix).table, values);
    }
  }
}

}  // namespace
}  // namespace lowbit::test
