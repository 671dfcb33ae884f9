#include "ops/row_quantization.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/cast.h"
#include "ops/dynamic_quantization.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

// The harness takes one output, so the other goes to a buffer of the step's own.
class OneOutput final : public ops::Prepared {
 public:
  OneOutput(std::unique_ptr<ops::Prepared> whole, size_t output)
      : whole_(std::move(whole)), output_(output) {}

  ops::Step reshape(std::span<const Shape> inputs) const override {
    ops::Step step = whole_->reshape(inputs);
    const Tensor spare = Tensor::empty(DType::f32, inputs[0]);
    if (output_ == 1) step.output_shape.back() = 1;
    step.run = [this, spare, run = step.run](const ops::Buffers& buffers, Executor& executor) {
      std::array<void*, 2> outputs = {spare.raw_data(), spare.raw_data()};
      outputs[output_] = buffers.outputs[0];
      run({buffers.inputs, outputs, buffers.workspace}, executor);
    };
    return step;
  }

 private:
  std::unique_ptr<ops::Prepared> whole_;
  size_t output_;
};

void check_rows(const Tensor& x, const ops::RowQuantizeSpec& spec) {
  const auto length = static_cast<size_t>(x.shape()[1]);
  std::vector<double> levels;
  std::vector<double> scales;
  for (int64_t r = 0; r < x.shape()[0]; ++r) {
    std::vector<float> row = ops::elements_as<float>(x.slice(0, r, r + 1));
    for (size_t i = 0; i < spec.factors.size(); ++i) row[i] *= spec.factors[i];
    float peak = 0;
    for (const float value : row) peak = std::max(peak, std::abs(value));
    const float scale = std::max(peak / spec.limit, spec.least_scale);
    scales.push_back(scale);
    for (size_t i = 0; i < length; ++i) {
      const float level = std::rint(spec.divides ? row[i] / scale : row[i] * (1 / scale));
      levels.push_back(std::clamp(level, -128.0F, 127.0F) + (spec.output == DType::u8 ? 128 : 0));
    }
  }
  for (const size_t output : {0, 1}) {
    const auto prepare = [&](const auto& table) {
      return std::make_unique<OneOutput>(ops::prepare_row_quantize(spec, table), output);
    };
    expect_values(run_everywhere(prepare, {x}, output == 0 ? spec.output : DType::f32),
                  output == 0 ? levels : scales);
  }
}

TEST(RowQuantize, GivesEachRowItsOwnScale) {
  Random random(1);
  for (const int64_t length : {1, 3, 16, 17, 50, 64, 131, 5000}) {
    const Tensor x = random_tensor(random, DType::f32, {5, length});
    std::fill_n(x.data<float>(), length, 0.0F);
    x.data<float>()[x.size() - 1] = -40;
    check_rows(x, {});
    check_rows(x,
               {.output = DType::s8,
                .limit = 200,
                .divides = true,
                .factors = ops::elements_as<float>(random_tensor(random, DType::f32, {length}))});
  }
}

void check_product(Random& random, int64_t rows, int64_t side_depth) {
  const int64_t depth = random_int(random, 1, 100);
  const int64_t outputs = random_int(random, 65, 150);
  const auto floats = [&](const Shape& shape) { return random_tensor(random, DType::f32, shape); };
  const Tensor weights = random_tensor(random, DType::s8, {outputs, depth});
  ops::ScaledRowsMatMulSpec spec = {
      {DType::u8, ops::elements_as<float>(floats({outputs})), {0}, {floats({outputs})}}, 128};
  std::vector inputs = {random_tensor(random, DType::u8, {rows, depth}), floats({rows, 1})};
  if (side_depth > 0) {
    spec.side_weights = floats({side_depth, outputs});
    inputs.push_back(floats({rows, side_depth}));
  }
  inputs.push_back(floats({rows, outputs}));

  const std::vector<double> x = values_of(inputs[0]);
  const std::vector<double> w = values_of(weights);
  std::vector<double> expected;
  for (int64_t at = 0; at < rows * outputs; ++at) {
    const int64_t row = at / outputs;
    const int64_t n = at % outputs;
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += (x[row * depth + k] - 128) * w[n * depth + k];
    float side = 0;
    for (int64_t k = 0; k < side_depth; ++k) {
      side = std::fma(inputs[2].data<float>()[row * side_depth + k],
                      spec.side_weights->data<float>()[k * outputs + n], side);
    }
    const float scaled =
        static_cast<float>(sum) * inputs[1].data<float>()[row] * spec.product.weight_scales[n];
    expected.push_back(scaled + side + spec.product.epilogue.bias->data<float>()[n] +
                       inputs.back().data<float>()[at]);
  }
  const auto prepare = [&](const auto& table) {
    return ops::prepare_scaled_rows_matmul(weights, spec, table);
  };
  expect_values(run_everywhere(prepare, inputs, DType::f32), expected);
}

TEST(ScaledRowsMatMul, ScalesEachRowAndAddsItsSideProduct) {
  Random random(2);
  for (const int64_t rows : {1, 13, 205}) {
    for (const int64_t side_depth : {0, 1, 7}) check_product(random, rows, side_depth);
  }
}

}  // namespace
}  // namespace lowbit::test
