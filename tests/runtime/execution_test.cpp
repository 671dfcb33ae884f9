#include "runtime/execution.h"

#include <gtest/gtest.h>

#include "support/harness.h"
#include "support/probe_op.h"

namespace lowbit::test {
namespace {

using namespace graph;

class ExecutionTest : public testing::Test {
 protected:
  Node& add(const std::vector<Value*>& inputs, Probe::Options options = {}) {
    return add_probe(graph_, inputs, options);
  }

  void start(Value& output) {
    graph_.add_output(&output);
    execution_.emplace(program_.emplace(std::move(graph_)), calling_thread());
  }

  Tensor run(const std::vector<double>& values) {
    const Tensor feed = tensor_of(DType::f32, {std::ssize(values)}, values);
    execution_->feed(0, feed);
    execution_->run();
    Tensor output = execution_->take_output(0);
    execution_->release();
    return output;
  }

  static const Probe::Record& seen(const Node& node) { return node.trait<Probe>()->record; }
  static bool ran_in_place(const Node& node) {
    return seen(node).inputs[0] == seen(node).outputs[0];
  }

  Graph graph_;
  Value* x_ = graph_.add_input({});
  std::optional<runtime::Program> program_;
  std::optional<runtime::Execution> execution_;
};

TEST_F(ExecutionTest, BindsOnlyWhenShapesChange) {
  const Node& node = add({x_});
  start(node.output());
  run({1, 2});
  run({3, 4});
  EXPECT_EQ(seen(node).bound, 1);
  expect_values(run({5, 6, 7}), {1, 1, 1});
  EXPECT_EQ(seen(node).bound, 2);
  EXPECT_EQ(seen(node).prepared, 1);
}

TEST_F(ExecutionTest, TwinsShareABindingWhereTheirShapesAgree) {
  Value* constant = graph_.add_constant(Tensor::empty(DType::f32, {2}));
  Value* fixed = &add({constant, x_}).output();
  fixed->type = x_->type;
  const Node& first = add({x_}, {.family = 1});
  const Node& twin = add({&first.output()}, {.family = 1});
  const Node& unequal = add({&twin.output()}, {.family = 2});
  const Node& on_fixed = add({fixed}, {.family = 1});
  start(add({&unequal.output(), &on_fixed.output()}).output());
  run({1, 2});
  EXPECT_EQ(seen(first).bound + seen(twin).bound + seen(on_fixed).bound, 1);
  EXPECT_EQ(seen(unequal).bound, 1);
  run({1, 2, 3});
  EXPECT_EQ(seen(twin).bound, 0);
  EXPECT_EQ(seen(on_fixed).bound, 1);
  EXPECT_EQ(execution_->report().size(), 6U);
}

TEST_F(ExecutionTest, PreparesAgainOnlyWhenAValueChanges) {
  const Node& on_feed = add({x_, x_}, {.by_value = 1});
  const Node& on_result = add({x_, &on_feed.output()}, {.by_value = 1});
  start(on_result.output());
  EXPECT_EQ(program_->segments().size(), 2U);
  run({1, 2});
  run({1, 2});
  EXPECT_EQ(seen(on_feed).prepared, 1);
  EXPECT_EQ(seen(on_result).prepared, 1);
  run({1, 3});
  EXPECT_EQ(seen(on_feed).prepared, 2);
}

TEST_F(ExecutionTest, WritesOverAnOperandOnlyWhereItDies) {
  const Node& on_feed = add({x_}, {.overwritable = kFirstOperand});
  Value* a = &on_feed.output();
  const Node& on_live = add({a}, {.overwritable = kFirstOperand});
  const Node& on_dying = add({a, &on_live.output()}, {.overwritable = kFirstOperand});
  Value* b = &on_dying.output();
  const Node& on_shared = add({b, b}, {.overwritable = kFirstOperand});
  const Node& last = add({&on_shared.output()}, {.overwritable = kFirstOperand});
  start(last.output());
  const Tensor output = run({1, 2});
  EXPECT_FALSE(ran_in_place(on_feed));
  EXPECT_FALSE(ran_in_place(on_live));
  EXPECT_TRUE(ran_in_place(on_dying));
  EXPECT_FALSE(ran_in_place(on_shared));
  EXPECT_TRUE(ran_in_place(last));
  EXPECT_EQ(seen(last).outputs[0], output.raw_data());
}

TEST_F(ExecutionTest, EveryOutputOfANodeGetsItsOwnMemory) {
  const Node& fork = add({x_}, {.outputs = 3});
  const Node& join = add({&fork.output(2), &fork.output(0)});
  start(join.output());
  run({1, 2});
  const std::vector<void*>& outputs = seen(fork).outputs;
  EXPECT_EQ(seen(join).inputs, (std::vector<const void*>{outputs[2], outputs[0]}));
  EXPECT_TRUE(outputs[0] != outputs[1] && outputs[1] != outputs[2] && outputs[0] != outputs[2]);
}

TEST_F(ExecutionTest, StepsReadFeedsAndWriteBuffersInPlace) {
  const Node& node = add({x_});
  start(node.output());
  std::vector<Tensor> caches = {tensor_of(DType::f32, {2}, {0, 0}), Tensor::empty(DType::f32, {2})};
  for (int run = 0; run < 3; ++run) {
    execution_->feed(0, caches[0]);
    execution_->offer(0, caches[1]);
    execution_->run();
    EXPECT_EQ(seen(node).inputs[0], caches[0].raw_data());
    EXPECT_EQ(seen(node).outputs[0], caches[1].raw_data());
    EXPECT_EQ(execution_->output(0).raw_data(), caches[1].raw_data());
    execution_->release();
    std::swap(caches[0], caches[1]);
  }
  EXPECT_EQ(seen(node).bound, 1);
  const Tensor unbuffered = run({1, 2});
  EXPECT_NE(unbuffered.raw_data(), caches[0].raw_data());
}

TEST_F(ExecutionTest, WeightsAreFreedOncePrepared) {
  float weight = 1;
  bool freed = false;
  Value* weights = graph_.add_constant(
      Tensor::wrap(&weight, DType::f32, {1}, {}, [&](void* /*data*/) { freed = true; }));
  const Node& node = add({x_, weights}, {.by_value = 1});
  EXPECT_FALSE(freed);
  start(node.output());
  EXPECT_TRUE(freed);
}

}  // namespace
}  // namespace lowbit::test
