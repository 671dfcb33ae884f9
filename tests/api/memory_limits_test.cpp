// Outside a session, what the machine could never hold is refused before it is allocated.
#include <gtest/gtest.h>

#include "base/cgroup.h"
#include "lowbit/lowbit.hpp"
#include "support/harness.h"

namespace lowbit::test {
namespace {

void expect_refused(const std::string& name, const std::function<void()>& call) {
  expect_error(call, name + ": out of memory: ");
  expect_error(call, "but this process can use only");
}

Tensor repeated_zero(const Shape& shape) {
  static float zero = 0;
  return Tensor::wrap(&zero, DType::f32, shape, Strides(shape.size(), 0));
}

// The system would grant any one list for the first count, though not the memory for them all.
std::vector<int64_t> too_many_channels() {
  return {static_cast<int64_t>(usable_memory() / 12), int64_t{1} << 44};
}

TEST(MemoryLimits, LayersWithoutWeightsButCountlessOutputs) {
  const Encoding bytes = {DType::u8};
  for (const int64_t outputs : too_many_channels()) {
    expect_refused("MatMul", [&] { MatMul(Tensor::empty(DType::f32, {0, outputs}), {}, {}); });
    expect_refused("Convolution", [&] {
      Convolution(Tensor::empty(DType::f32, {outputs, 1, 1, 0}), {},
                  {.layout = WeightLayout::krsc});
    });
    const Tensor grouped = Tensor::empty(DType::s8, {1, outputs, 1, 1, 0})
                               .with_quant_params(QuantParams::per_channel({1}, {0}, 0));
    expect_refused("Convolution", [&] {
      ConvolutionOptions options;
      options.layout = WeightLayout::gkrsc;
      options.input = options.output = bytes;
      Convolution(grouped, {}, options);
    });
  }
}

TEST(MemoryLimits, WeightsThatRepeatOneElement) {
  for (const int64_t channels : too_many_channels()) {
    const Tensor weights = repeated_zero({channels});
    expect_refused("ChannelAffine", [&] { ChannelAffine(weights, weights); });
  }
}

TEST(MemoryLimits, ResultsAndCopiesOfInputs) {
  const Tensor input = repeated_zero({static_cast<int64_t>(usable_memory()), 2});
  expect_refused("Reduction", [&] { Reduction(Reduce::sum, {.axes = {1}})(input); });
  expect_refused("MatMul", [&] { MatMul(repeated_zero({2, 2}), {}, {})(input); });
  expect_refused("quantize", [&] { quantize(input, DType::u8, QuantParams::per_tensor(1, 0)); });
}

}  // namespace
}  // namespace lowbit::test
