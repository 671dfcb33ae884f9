#include "ops/reduce/normalization.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/reference.h"

namespace lowbit::test {
namespace {

PrepareFunction preparing(const ops::NormalizationSpec& spec) {
  return [spec](const kernels::Table& table) { return ops::prepare_normalization(spec, table); };
}

std::vector<double> reference(const ops::NormalizationSpec& spec, const Tensor& input,
                              size_t length) {
  std::vector<double> values = values_of(input);
  for (size_t first = 0; first < values.size(); first += length) {
    const std::span row = std::span(values).subspan(first, length);
    double mean = 0;
    double variance = spec.epsilon;
    for (const double x : row) mean += spec.centers ? x / static_cast<double>(length) : 0;
    for (const double x : row) variance += (x - mean) * (x - mean) / static_cast<double>(length);
    for (double& x : row) x = (x - mean) / std::sqrt(variance);
  }
  for (size_t i = 0; i < values.size() && !spec.scale.empty(); ++i) {
    values[i] = values[i] * spec.scale[i % spec.scale.size()] + spec.shift[i % spec.scale.size()];
  }
  return values;
}

TEST(Normalization, MatchesF64AtEveryLength) {
  Random random(1);
  for (const int64_t length : {1, 3, 8, 15, 16, 17, 100, 512, 513, 1100}) {
    const DType type = DType::f32;
    ops::NormalizationSpec spec{.type = type,
                                .axis = -random_int(random, 1, 2),
                                .epsilon = 1e-2F,
                                .centers = random_int(random, 0, 2) > 0};
    for (int64_t i = 0; i < length && length % 3 != 2; ++i) {
      spec.scale.push_back(random_float(random, -2, 2));
      spec.shift.push_back(random_float(random, -2, 2));
    }
    const Tensor input = random_tensor(random, type, {9, 2, length});
    const Tensor output = run_everywhere(preparing(spec), {input}, type);
    expect_near(output, reference(spec, input, static_cast<size_t>(length * -spec.axis)), 3e-7,
                1e-6);
    expect_in_place(preparing(spec), {input}, 0, output);
  }
}

TEST(Normalization, KeepsTheVarianceBesideALargeMean) {
  const Tensor input = tensor_of(DType::f32, {4}, {40000, 40001, 40002, 40003});
  expect_near(run_everywhere(preparing({.epsilon = 1e-5F}), {input}, DType::f32),
              {-1.3416, -0.4472, 0.4472, 1.3416}, 0, 5e-5);
}

TEST(Normalization, CutsAnAxisIntoGroups) {
  Random random(2);
  const ops::NormalizationSpec spec{.axis = 1, .groups = 3};
  const Tensor input = random_tensor(random, DType::f32, {2, 6, 5});
  expect_near(run_everywhere(preparing(spec), {input}, DType::f32), reference(spec, input, 10),
              3e-7, 3e-7);
  expect_error(
      [&] {
        ops::prepare_normalization(spec)->reshape({{Shape{2, 7, 5}}});
      },
      "7 channels do not make 3 equal groups");
}

}  // namespace
}  // namespace lowbit::test
