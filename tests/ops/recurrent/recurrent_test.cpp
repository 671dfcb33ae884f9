// The values are tested against ONNX Runtime in tests/python/models/nodes/test_recurrent.py.
#include "ops/recurrent/recurrent.h"

#include <gtest/gtest.h>

#include <array>

#include "support/harness.h"
#include "tensor/shape.h"

namespace lowbit::test {
namespace {

// Gives the sequence and then two states in one output, as if there were two more time steps.
class JoinedOutputs final : public ops::Prepared {
 public:
  explicit JoinedOutputs(std::unique_ptr<ops::Prepared> layer) : layer_(std::move(layer)) {}

  ops::Step reshape(std::span<const Shape> inputs) const override {
    ops::Step step = layer_->reshape(inputs);
    const int64_t sequence = element_count(step.output_shape);
    const int64_t state = sequence / step.output_shape[0];
    step.output_shape[0] += 2;
    step.run = [=, run = step.run](const ops::Buffers& buffers, Executor& executor) {
      auto* all = static_cast<float*>(buffers.outputs[0]);
      std::fill_n(all + sequence + state, state, 0.0F);
      const std::array<void*, 3> outputs = {all, all + sequence, all + sequence + state};
      run({buffers.inputs, outputs, buffers.workspace}, executor);
    };
    return step;
  }

 private:
  std::unique_ptr<ops::Prepared> layer_;
};

Tensor run_layer(const ops::RecurrentOptions& options, const std::vector<Tensor>& inputs) {
  constexpr int64_t kHidden = 37;
  Random random(1);
  const auto floats = [&](const Shape& shape) { return random_tensor(random, DType::f32, shape); };
  const int64_t gates = ops::gate_count(options.cell) * kHidden;
  const ops::Activation sigmoid{ops::UnaryFormula{ops::UnaryFunction::sigmoid}};
  const ops::Activation tanh{ops::UnaryFormula{ops::UnaryFunction::tanh}};
  std::vector<ops::RecurrentDirection> directions;
  for (const bool is_reversed : {false, true}) {
    directions.push_back({is_reversed,
                          floats({gates, inputs[0].shape()[2]}),
                          floats({gates, kHidden}),
                          floats({2 * gates}),
                          floats({3 * kHidden}),
                          {sigmoid, tanh, tanh}});
  }
  const auto prepare = [&](const kernels::Table& table) {
    return std::make_unique<JoinedOutputs>(ops::prepare_recurrent(directions, options, table));
  };
  return run_everywhere(prepare, inputs, DType::f32);
}

TEST(Recurrent, BitsDependOnNeitherBackEndNorThreadsNorBatch) {
  constexpr int64_t kBatch = 61;
  Random random(2);
  const Tensor input = random_tensor(random, DType::f32, {3, kBatch, 5});
  std::vector<double> steps(kBatch);
  for (double& count : steps) count = static_cast<double>(random_int(random, 0, 3));
  steps.back() = 2;
  const Tensor lengths = tensor_of(DType::s32, {kBatch}, steps);
  const auto last = [](const Tensor& all, int axis) { return all.slice(axis, -1, kBatch).clone(); };
  for (ops::RecurrentOptions options : {ops::RecurrentOptions{ops::Cell::rnn},
                                        {ops::Cell::lstm},
                                        {ops::Cell::gru},
                                        {.cell = ops::Cell::gru, .linear_before_reset = true}}) {
    options.has_lengths = true;
    const Tensor together = run_layer(options, {input, lengths});
    const Tensor alone = run_layer(options, {last(input, 1), last(lengths, 0)});
    expect_values(alone, values_of(last(together, 2)));
  }
}

}  // namespace
}  // namespace lowbit::test
