#include "ops/quantize/row_quantization.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/elementwise/cast.h"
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

}  // namespace
}  // namespace lowbit::test
