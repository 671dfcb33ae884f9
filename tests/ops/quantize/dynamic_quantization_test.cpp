#include "ops/quantize/dynamic_quantization.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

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

}  // namespace
}  // namespace lowbit::test
