#include "ops/elementwise/plane_affine.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/harness.h"

namespace lowbit::test {
namespace {

TEST(PlaneAffine, ScalesEachPlane) {
  Random random(1);
  const std::vector<float> offset = {0.7F, 0, -1e-3F};
  const std::vector<float> scale = {0.3F, -2, 7};
  const std::vector<float> bias = {1, 0.1F, -0.6F};
  for (const size_t width : {1U, 21U, 64U, 2011U}) {
    const Tensor x = random_tensor(random, DType::f32, {2, 3, 3, static_cast<int64_t>(width)});
    std::vector<double> expected = values_of(x);
    for (size_t i = 0; i < expected.size(); ++i) {
      const size_t c = i / (3 * width) % 3;
      expected[i] = std::clamp((static_cast<float>(expected[i]) + offset[c]) * scale[c] + bias[c],
                               -1.0F, 5.0F);
    }
    const auto prepare = [&](const kernels::Table& table) {
      return ops::prepare_plane_affine({offset, scale, bias}, 2, {.min = -1, .max = 5}, table);
    };
    expect_values(run_everywhere(prepare, {x}, DType::f32), expected);
  }
}

}  // namespace
}  // namespace lowbit::test
