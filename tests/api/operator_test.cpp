#include "lowbit/operator.h"

#include <gtest/gtest.h>

#include <thread>

#include "base/memory.h"
#include "lowbit/channel_affine.h"
#include "lowbit/quantize.h"
#include "lowbit/reduction.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

TEST(Operator, TakesAnyStridesAndGivesAQuantizedTensor) {
  const Reduction sum(Reduce::sum, {.axes = {1}, .input = {DType::u8, 0.1F, 1}});
  const Tensor input = tensor_of(DType::u8, {2, 2}, {1, 2, 3, 4}).permute({1, 0});
  const Tensor output = sum(input.with_quant_params(QuantParams::per_tensor(0.1, 1)));
  expect_values(output, {3, 5});
  EXPECT_EQ(output.quant_params(), QuantParams::per_tensor(0.1F, 1));
  expect_values(sum(input), {3, 5});
  expect_error([&] { sum(input.with_quant_params(QuantParams::per_tensor(0.1, 2))); },
               "Reduction: the input has scale 0.1 and zero point 2");
  expect_error(
      [&] {
        sum(input.with_quant_params(QuantParams::per_channel({1, 1}, {1, 1}, 0)));
      },
      "must be quantized per tensor");
}

TEST(Operator, PlanOutlivesItsOperatorAndChecksEveryArgument) {
  const Shape shape = {70000, 2};
  const Plan plan = Reduction(Reduce::sum, {.axes = {0}}).reshape(shape);
  ThreadPool pool(2);
  const size_t size = plan.workspace_size(pool);
  ASSERT_GT(size, 0U);
  const AlignedBuffer memory(size + 1);
  const std::span workspace(memory.data(), size);
  const Tensor input = tensor_of(DType::f32, shape, std::vector<double>(140000, 1));
  const Tensor output = Tensor::empty(plan.output_type(), plan.output_shape());
  plan.run(input, output, workspace, pool);
  expect_values(output, {70000, 70000});

  const auto refuse = [&](const Tensor& x, const Tensor& y, std::span<std::byte> scratch,
                          const char* message) {
    expect_error([&] { plan.run(x, y, scratch, pool); }, text("Reduction: the ", message));
  };
  refuse(Tensor::empty(DType::u8, shape), output, workspace, "input is u8, but must be f32");
  refuse(input, Tensor::empty(DType::f16, {2}), workspace, "output is f16, but must be f32");
  refuse(input[0], output, workspace, "input has shape [2], but the plan is for [70000, 2]");
  refuse(input, output[0], workspace, "output has shape []");
  refuse(input.reshape({2, -1}).permute({1, 0}), output, workspace, "input must be contiguous");
  refuse(input, input[69999], workspace, "input and the output overlap");
  refuse(input, output, workspace.first(size - 1), "workspace has");
  refuse(input, output, {memory.data() + 1, size}, "workspace must be aligned to 64");
  refuse(input, Tensor::wrap(memory.data(), DType::f32, {2}), workspace, "workspace overlaps");
}

TEST(Operator, ThreadsShareAPlanWithoutWorkspaces) {
  const Shape shape = {70000, 2};
  const Plan plan = Reduction(Reduce::sum, {.axes = {0}}).reshape(shape);
  ASSERT_GT(plan.workspace_size(), 0U);
  std::vector<std::jthread> threads;
  for (const double value : {1, 2, 3, 4}) {
    threads.emplace_back([&, value] {
      const Tensor input = tensor_of(DType::f32, shape, std::vector(140000, value));
      const Tensor output = Tensor::empty(DType::f32, {2});
      for (int run = 0; run < 50; ++run) {
        plan.run(input, output);
        expect_values(output, {70000 * value, 70000 * value});
      }
    });
  }
}

TEST(Operator, RowsMayHaveGapsAndShareMemory) {
  const Tensor wide = tensor_of(DType::f32, {2, 5}, {1, 2, 3, 0, 9, 4, 5, 6, 0, 9});
  const Plan plan = Reduction(Reduce::sum, {.axes = {1}, .keep_dims = true}).reshape({2, 3});
  plan.run(wide.slice(1, 0, 3), wide.slice(1, 3, 4));
  expect_values(wide, {1, 2, 3, 6, 9, 4, 5, 6, 15, 9});
  expect_error(
      [&] {
        plan.run(wide.slice(1, 0, 3), Tensor::wrap(wide.raw_data(), DType::f32, {2, 1}, {0, 1}));
      },
      "Reduction: the output's rows overlap each other");
}

class NoThreads final : public Executor {
 public:
  int threads() const noexcept override { return 0; }
  void run(size_t /*count*/, Task /*task*/) override { ADD_FAILURE(); }
};

TEST(Operator, EveryEntryRefusesAnExecutorWithoutThreads) {
  NoThreads none;
  const Tensor x = tensor_of(DType::f32, {2}, {1, 2});
  const Reduction sum(Reduce::sum);
  expect_error([&] { sum(x, none); }, "Reduction: the executor has 0 threads");
  expect_error([&] { ChannelAffine(x, x).run(x, x, none); }, "ChannelAffine: the executor has 0");
  expect_error([&] { quantize(x, DType::u8, QuantParams::per_tensor(1, 0), none); },
               "quantize: the executor has 0");
}

}  // namespace
}  // namespace lowbit::test
