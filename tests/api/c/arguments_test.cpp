#include <tuple>
#include <utility>

#include "api/c/support.h"
#include "support/model_writer.h"

namespace lowbit::test::c {
namespace {

// Calls `function` with each of the pointers that are given set to null in turn. Those that may be
// null are passed as `nullptr`, which is not of a pointer type.
template <typename Function, typename... Arguments>
void expect_needs_each(Function function, Arguments... arguments) {
  const auto without = [&]<size_t I>(std::integral_constant<size_t, I>) {
    std::tuple copy(arguments...);
    if constexpr (std::is_pointer_v<std::tuple_element_t<I, decltype(copy)>>) {
      std::get<I>(copy) = nullptr;
      EXPECT_TRUE(refused(std::apply(function, copy), " is null")) << "argument " << I;
    }
  };
  [&]<size_t... I>(std::index_sequence<I...>) {
    (without(std::integral_constant<size_t, I>()), ...);
  }
  (std::index_sequence_for<Arguments...>());
}

class CNull : public testing::Test {
 protected:
  Owned<lowbit_tensor> owned_ = floats({1}, {1});
  lowbit_tensor* x_ = owned_.get();
  lowbit_tensor* result_ = nullptr;
  int64_t one_ = 1;
};

TEST_F(CNull, InTensorCalls) {
  float data = 0;
  lowbit_tensor_info info = {.struct_size = sizeof info};
  lowbit_quantization params = {.struct_size = sizeof params};
  expect_needs_each(lowbit_tensor_create, LOWBIT_F32, &one_, 1, &result_);
  expect_needs_each(lowbit_tensor_wrap, &data, LOWBIT_F32, &one_, nullptr, 1, &result_);
  expect_needs_each(lowbit_tensor_get_info, x_, &info);
  expect_needs_each(lowbit_tensor_get_quantization, x_, &params);
  expect_needs_each(lowbit_tensor_set_quantization, x_, nullptr);
  for (const auto convert : {lowbit_quantize, lowbit_dequantize, lowbit_requantize}) {
    expect_needs_each(convert, x_, x_, nullptr);
  }
}

TEST_F(CNull, InSessionCalls) {
  const std::string model = staged_model();
  const auto session = load(model);
  lowbit_session* loaded = nullptr;
  lowbit_session_info info = {.struct_size = sizeof info};
  lowbit_value_info value = {.struct_size = sizeof value};
  lowbit_named_tensor input = {"x", x_};
  lowbit_named_tensor output = {};
  expect_needs_each(lowbit_session_load, "model.onnx", nullptr, &loaded);
  expect_needs_each(lowbit_session_load_bytes, model.data(), model.size(), nullptr, &loaded);
  expect_needs_each(lowbit_session_get_info, session.get(), &info);
  expect_needs_each(lowbit_session_get_input, session.get(), 0, &value);
  expect_needs_each(lowbit_session_get_output, session.get(), 0, &value);
  expect_needs_each(lowbit_session_run, session.get(), &input, 1, &output, 1, nullptr);
}

TEST_F(CNull, InOperatorCalls) {
  const auto op = make<lowbit_operator>(lowbit_channel_affine_create, x_, x_, nullptr);
  const auto plan = make<lowbit_plan>(lowbit_plan_create, op.get(), &one_, 1);
  lowbit_executor* pool = nullptr;
  lowbit_operator* created = nullptr;
  lowbit_plan* planned = nullptr;
  lowbit_plan_info info = {.struct_size = sizeof info};
  expect_needs_each(lowbit_thread_pool_create, 1, &pool);
  expect_needs_each(lowbit_convolution_create, x_, nullptr, nullptr, &created);
  expect_needs_each(lowbit_matmul_create, x_, nullptr, nullptr, &created);
  expect_needs_each(lowbit_reduction_create, LOWBIT_REDUCE_SUM, nullptr, &created);
  expect_needs_each(lowbit_channel_affine_create, x_, x_, nullptr, &created);
  expect_needs_each(lowbit_operator_run, op.get(), x_, nullptr, &result_);
  expect_needs_each(lowbit_operator_unpack, op.get(), &result_);
  expect_needs_each(lowbit_channel_affine_run, op.get(), x_, x_, nullptr);
  expect_needs_each(lowbit_plan_create, op.get(), &one_, 1, &planned);
  expect_needs_each(lowbit_plan_get_info, plan.get(), nullptr, &info);
  expect_needs_each(lowbit_plan_run, plan.get(), x_, x_, nullptr, 0, nullptr);
}

TEST_F(CNull, IsTheHandleAfterAFailureAndMayBeDestroyed) {
  result_ = x_;
  EXPECT_EQ(lowbit_tensor_create(LOWBIT_F32, nullptr, 2, &result_), LOWBIT_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(result_, nullptr);
  lowbit_tensor_destroy(nullptr);
  lowbit_session_destroy(nullptr);
  lowbit_operator_destroy(nullptr);
  lowbit_plan_destroy(nullptr);
  lowbit_executor_destroy(nullptr);
  EXPECT_STREQ(lowbit_last_error(), "lowbit_tensor_create: shape is null, but has a length of 2");
}

TEST(CThreadPool, RefusesACountThatWouldWrapAround) {
  lowbit_executor* pool = nullptr;
  EXPECT_TRUE(refused(lowbit_thread_pool_create((size_t{1} << 32) + 1, &pool), "4294967297"));
}

}  // namespace
}  // namespace lowbit::test::c
