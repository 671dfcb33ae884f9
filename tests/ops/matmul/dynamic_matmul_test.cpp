#include "ops/matmul/dynamic_matmul.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ops/elementwise/cast.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

void check_product(Random& random, DType input, DType weight_type) {
  const int64_t rows = random_int(random, 1, 20);
  const int64_t depth = random_int(random, 1, 100);
  const int64_t outputs = random_int(random, 1, 150);
  const Tensor weights = random_tensor(random, weight_type, {outputs, depth});
  const ops::ProductSpec spec = {
      .input = {input},
      .output = {DType::f32},
      .weight_scales = ops::elements_as<float>(random_tensor(random, DType::f32, {outputs})),
      .weight_zero_points =
          ops::elements_as<int32_t>(random_tensor(random, weight_type, {outputs})),
      .bias = random_tensor(random, DType::f32, {outputs}),
      .residual = ops::Residual{{DType::f32}, {DType::f32}},
      .input_scale = ops::InputScale::each_run};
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
    expected.push_back(static_cast<float>(sum) * scale + spec.bias->data<float>()[n] +
                       inputs[3].data<float>()[at]);
  }
  const auto prepare = [&](const auto& table) {
    return ops::prepare_dynamic_matmul(weights, spec, nullptr, table);
  };
  expect_values(run_everywhere(prepare, inputs, DType::f32), expected);
}

TEST(DynamicMatMul, TakesItsScaleAndZeroPointFromEachRun) {
  Random random(2);
  for (const DType input : {DType::u8, DType::s8}) {
    for (const DType weights : {DType::u8, DType::s8}) check_product(random, input, weights);
  }
}

void check_scaled_rows(Random& random, int64_t rows, int64_t side_depth) {
  const int64_t depth = random_int(random, 1, 100);
  const int64_t outputs = random_int(random, 65, 150);
  const auto floats = [&](const Shape& shape) { return random_tensor(random, DType::f32, shape); };
  const Tensor weights = random_tensor(random, DType::s8, {outputs, depth});
  const ops::ProductSpec spec = {.input = {DType::u8, 1, 128},
                                 .output = {DType::f32},
                                 .weight_scales = ops::elements_as<float>(floats({outputs})),
                                 .bias = floats({outputs}),
                                 .residual = ops::Residual{{DType::f32}, {DType::f32}},
                                 .input_scale = ops::InputScale::each_row};
  const Tensor side_weights = floats({side_depth, outputs});
  std::vector inputs = {random_tensor(random, DType::u8, {rows, depth}), floats({rows, 1})};
  if (side_depth > 0) inputs.push_back(floats({rows, side_depth}));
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
                      side_weights.data<float>()[k * outputs + n], side);
    }
    const float scaled =
        static_cast<float>(sum) * inputs[1].data<float>()[row] * spec.weight_scales[n];
    expected.push_back(scaled + side + spec.bias->data<float>()[n] +
                       inputs.back().data<float>()[at]);
  }
  const auto prepare = [&](const auto& table) {
    return ops::prepare_dynamic_matmul(weights, spec, side_depth > 0 ? &side_weights : nullptr,
                                       table);
  };
  expect_values(run_everywhere(prepare, inputs, DType::f32), expected);
}

TEST(ScaledRowsMatMul, ScalesEachRowAndAddsItsSideProduct) {
  Random random(2);
  for (const int64_t rows : {1, 13, 205}) {
    for (const int64_t side_depth : {0, 1, 7}) check_scaled_rows(random, rows, side_depth);
  }
}

}  // namespace
}  // namespace lowbit::test
