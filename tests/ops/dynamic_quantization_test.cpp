#include "ops/dynamic_quantization.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/cast.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

// The harness takes one output, so the scale and the zero point are checked through the levels.
class LevelsOnly final : public ops::Prepared {
 public:
  explicit LevelsOnly(const kernels::Table& table) : whole_(ops::prepare_dynamic_quantize(table)) {}

  ops::Step reshape(std::span<const Shape> inputs) const override {
    ops::Step step = whole_->reshape(inputs);
    step.run = [run = step.run](const ops::Buffers& buffers, Executor& executor) {
      float scale = 0;
      uint8_t zero_point = 0;
      const std::array<void*, 3> outputs = {buffers.outputs[0], &scale, &zero_point};
      run({buffers.inputs, outputs, buffers.workspace}, executor);
    };
    return step;
  }

 private:
  std::unique_ptr<ops::Prepared> whole_;
};

TEST(DynamicQuantize, FindsTheRangeWhereverItsEndsLie) {
  Random random(1);
  for (const int64_t count : {1, 2, 15, 17, 64, 300, 40001}) {
    const Tensor x = random_tensor(random, DType::f32, {count});
    const std::span values(x.data<float>(), static_cast<size_t>(count));
    values[static_cast<size_t>(random_int(random, 0, count - 1))] = 5;
    values.back() = -3;
    const float scale = (std::max(0.0F, *std::max_element(values.begin(), values.end())) + 3) / 255;
    std::vector<double> expected;
    for (const float value : values) {
      expected.push_back(std::clamp(std::rint(value / scale) + std::rint(3 / scale), 0.0F, 255.0F));
    }
    const auto prepare = [](const auto& table) { return std::make_unique<LevelsOnly>(table); };
    expect_values(run_everywhere(prepare, {x}, DType::u8), expected);
  }
}

void check_product(Random& random, DType input, DType weight_type) {
  const int64_t rows = random_int(random, 1, 20);
  const int64_t depth = random_int(random, 1, 100);
  const int64_t outputs = random_int(random, 1, 150);
  const Tensor weights = random_tensor(random, weight_type, {outputs, depth});
  const ops::DynamicMatMulSpec spec = {
      input,
      ops::elements_as<float>(random_tensor(random, DType::f32, {outputs})),
      ops::elements_as<int32_t>(random_tensor(random, weight_type, {outputs})),
      {random_tensor(random, DType::f32, {outputs})}};
  const std::vector inputs = {
      random_tensor(random, input, {rows, depth}), random_tensor(random, DType::f32, {}),
      random_tensor(random, input, {}), random_tensor(random, DType::f32, {rows, outputs})};

  const std::vector<double> x = values_of(inputs[0]);
  const std::vector<double> w = values_of(weights);
  std::vector<double> expected;
  for (int64_t at = 0; at < rows * outputs; ++at) {
    const int64_t n = at % outputs;
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += (x[at / outputs * depth + k] - inputs[2].item()) *
             (w[n * depth + k] - spec.weight_zero_points[n]);
    }
    const float scale = *inputs[1].data<float>() * spec.weight_scales[n];
    expected.push_back(static_cast<float>(sum) * scale + spec.epilogue.bias->data<float>()[n] +
                       inputs[3].data<float>()[at]);
  }
  const auto prepare = [&](const auto& table) {
    return ops::prepare_dynamic_matmul(weights, spec, table);
  };
  expect_values(run_everywhere(prepare, inputs, DType::f32), expected);
}

TEST(DynamicMatMul, TakesItsScaleAndZeroPointFromEachRun) {
  Random random(2);
  for (const DType input : {DType::u8, DType::s8}) {
    for (const DType weights : {DType::u8, DType::s8}) check_product(random, input, weights);
  }
}

}  // namespace
}  // namespace lowbit::test
