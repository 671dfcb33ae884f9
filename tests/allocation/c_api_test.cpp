#include "allocation/failing_allocator.h"
#include "api/c/support.h"
#include "support/model_writer.h"

namespace lowbit::test::c {
namespace {

lowbit_status load_and_run(const std::string& model) {
  const lowbit_session_options options = {.struct_size = sizeof options, .threads = 1};
  float x = 3;
  const int64_t length = 1;
  lowbit_session* session = nullptr;
  lowbit_named_tensor input = {};
  lowbit_named_tensor outputs[] = {{"y"}, {"y"}};
  lowbit_status status = lowbit_session_load_bytes(model.data(), model.size(), &options, &session);
  if (!status) status = lowbit_tensor_wrap(&x, LOWBIT_F32, &length, nullptr, 1, &input.tensor);
  if (!status) status = lowbit_session_run(session, &input, 1, outputs, 2, nullptr);
  // Only after a success, so that a handle from a failed run counts as a leak.
  if (!status) lowbit_tensor_destroy(outputs[0].tensor);
  if (!status) lowbit_tensor_destroy(outputs[1].tensor);
  lowbit_tensor_destroy(input.tensor);
  lowbit_session_destroy(session);
  return status;
}

TEST(CAllocation, ThatFailsGivesAStatusAndLeaksNothing) {
  ModelWriter writer;
  writer.input("x");
  writer.node("Neg", {"x"}, "y");
  const std::string model = writer.finish("y");
  ok(load_and_run(model));  // Makes what lasts as long as the process.
  const int64_t live = live_allocations();
  int64_t spared = 0;
  for (;; ++spared) {
    const lowbit_status status = [&] {
      const FailingAllocations failing(spared, INT64_MAX);
      return load_and_run(model);
    }();
    ASSERT_EQ(live_allocations(), live) << "after " << spared;
    if (status == LOWBIT_OK) break;
    ASSERT_TRUE(refused(status, "out of memory", LOWBIT_ERROR_LIMIT_EXCEEDED));
  }
  EXPECT_GT(spared, 20);
}

TEST(CAllocation, IsNotNeededToRunAPlan) {
  const auto x = floats({2}, {2, 3});
  const auto y = empty(LOWBIT_F32, {2});
  const auto op = make<lowbit_operator>(lowbit_channel_affine_create, x.get(), x.get(), nullptr);
  const auto plan = make<lowbit_plan>(lowbit_plan_create, op.get(), shape_of(x.get()).data(), 1);
  const int64_t before = allocations_so_far();
  ok(lowbit_plan_run(plan.get(), x.get(), y.get(), nullptr, 0, nullptr));
  ok(lowbit_channel_affine_run(op.get(), y.get(), y.get(), nullptr));
  EXPECT_EQ(allocations_so_far(), before);
  EXPECT_EQ(elements<float>(y.get()), (std::vector<float>{14, 39}));
}

TEST(CAllocation, IsNotNeededToRunASessionIntoBuffers) {
  ModelWriter writer;
  writer.input("x");
  writer.node("Neg", {"x"}, "negated");
  writer.node("Softmax", {"negated"}, "y");
  const auto session = load(writer.finish("y"));
  const auto x = floats({2}, {3, 3});
  const auto y = empty(LOWBIT_F32, {2});
  lowbit_tensor* const tensors[] = {x.get(), y.get()};
  const auto run = [&] {
    ok(lowbit_session_run_into(session.get(), tensors, 1, tensors + 1, 1, nullptr));
  };
  run();
  const int64_t before = allocations_so_far();
  run();
  EXPECT_EQ(allocations_so_far(), before);
  EXPECT_EQ(elements<float>(y.get()), (std::vector<float>{0.5, 0.5}));
}

}  // namespace
}  // namespace lowbit::test::c
