#include <gtest/gtest.h>

#include <cstring>
#include <fstream>
#include <iterator>

#include "allocation/failing_allocator.h"
#include "lowbit/lowbit.hpp"
#include "support/model_writer.h"

namespace lowbit::test {
namespace {

constexpr int64_t kAllThatFollow = INT64_MAX;

template <typename Call>
int64_t allocations_of(const Call& call) {
  const int64_t before = allocations_so_far();
  call();
  return allocations_so_far() - before;
}

// Whether the call failed. Only if no message can be made may it throw the standard exception.
template <typename Call>
bool fails(int64_t spared, int64_t count, const Call& call) {
  try {
    const FailingAllocations failing(spared, count);
    call();
    return false;
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::limit_exceeded) << error.what();
  } catch (const std::bad_alloc&) {
    EXPECT_EQ(count, kAllThatFollow);
  }
  return true;
}

class FailedAllocation : public testing::TestWithParam<std::string> {
 protected:
  static std::string read_model() {
    if (GetParam() == "staged") return staged_model();
    std::ifstream file(GetParam() == "f32" ? LOWBIT_F32_MODEL : LOWBIT_INT8_MODEL,
                       std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  // A limit that charges which were never refunded would soon reach.
  Session load() const {
    return Session(bytes_of(model_), {.threads = 2, .memory_limit = 8 << 20});
  }

  static NamedTensors feeds(const Session& session, int64_t batch) {
    Shape shape;
    for (const Dimension& axis : *session.inputs()[0].shape)
      shape.push_back(axis.size < 0 ? batch : axis.size);
    const Tensor x = Tensor::empty(DType::f32, shape);
    for (int64_t i = 0; i < x.size(); ++i) x.data<float>()[i] = static_cast<float>(i % 17) / 16;
    return {{session.inputs()[0].name, x}};
  }

  std::string model_ = read_model();
};

TEST_P(FailedAllocation, InALoadLeaksNothing) {
  load();  // Makes what lasts as long as the process.
  const int64_t count = allocations_of([&] { load(); });
  const int64_t live = live_allocations();
  const int64_t stride = GetParam() == "staged" ? 1 : count / 100;
  int64_t failures = 0;
  for (int64_t spared = 0; spared < count; spared += stride) {
    for (const int64_t failing : {int64_t{1}, kAllThatFollow}) {
      failures += fails(spared, failing, [&] { load(); }) ? 1 : 0;
      ASSERT_EQ(live_allocations(), live) << "at allocation " << spared;
    }
  }
  EXPECT_GT(failures, count / stride);
}

TEST_P(FailedAllocation, InARunSpoilsNothing) {
  const Session session = load();
  const NamedTensors usual = feeds(session, 1);
  const NamedTensors larger = feeds(session, 2);
  const Tensor expected = session.run(usual).at(0);
  const auto run_larger = [&] { session.run(larger); };
  // Leaves the session in one state, whatever came before.
  const auto check_and_settle = [&] {
    EXPECT_EQ(
        std::memcmp(session.run(usual).at(0).raw_data(), expected.raw_data(), expected.byte_size()),
        0);
    EXPECT_THROW(session.run(usual, {}, {}, {[] { return true; }}), Error);
    session.run(usual);
  };
  check_and_settle();
  const int64_t live = live_allocations();
  const int64_t count = allocations_of(run_larger);
  int64_t failures = 0;
  for (int64_t spared = 0; spared < count; ++spared) {
    for (const int64_t failing : {int64_t{1}, kAllThatFollow}) {
      check_and_settle();
      ASSERT_EQ(live_allocations(), live) << "at allocation " << spared;
      failures += fails(spared, failing, run_larger) ? 1 : 0;
    }
  }
  EXPECT_GT(failures, count);
}

INSTANTIATE_TEST_SUITE_P(Models, FailedAllocation, testing::Values("staged", "f32", "int8"),
                         [](const auto& model) { return model.param; });

void expect_each_failure_named(const std::string& name, const std::function<void()>& call) {
  call();  // Makes what lasts as long as the process.
  const int64_t count = allocations_of(call);
  ASSERT_GT(count, 0) << name;
  for (int64_t spared = 0; spared < count; ++spared) {
    try {
      const FailingAllocations failing(spared, 1);
      call();
      ADD_FAILURE() << name << " survived at allocation " << spared;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::limit_exceeded);
      EXPECT_TRUE(std::string(error.what()).starts_with(name + ": out of memory")) << error.what();
    }
  }
}

Tensor zeros(DType type, const Shape& shape) {
  Tensor tensor = Tensor::empty(type, shape);
  std::memset(tensor.raw_data(), 0, tensor.byte_size());
  return tensor;
}

template <typename Make>
void check_operator(const std::string& name, const Tensor& input, const Make& make) {
  expect_each_failure_named(name, make);
  const auto op = make();
  expect_each_failure_named(name, [&] { op(input); });
  if constexpr (requires { op.unpack(); })
    expect_each_failure_named("unpack", [&] { op.unpack(); });
}

TEST(FailedOperator, IsAnErrorThatNamesIt) {
  const Tensor image = zeros(DType::f32, {1, 4, 4, 4}).permute({0, 3, 1, 2});
  const Tensor filters = zeros(DType::f32, {4, 4, 4, 4});
  const Tensor matrix = filters[0][0];
  const Tensor vector = matrix[0];
  const Tensor bytes = zeros(DType::u8, {4, 4});
  const ConvolutionOptions convolution;
  const MatMulOptions matmul;
  const ReductionOptions reduction = {.axes = {1}, .input = {DType::u8}};
  check_operator("Convolution", image, [&] { return Convolution(filters, {}, convolution); });
  check_operator("MatMul", image, [&] { return MatMul(matrix, {}, matmul); });
  check_operator("Reduction", bytes, [&] { return Reduction(Reduce::sum, reduction); });
  check_operator("ChannelAffine", image, [&] { return ChannelAffine(vector, vector); });
}

TEST(FailedConversion, IsAnErrorThatNamesIt) {
  const QuantParams params = QuantParams::per_tensor(0.5, 1);
  const Tensor reals = zeros(DType::f32, {3, 4}).permute({1, 0});
  const Tensor bytes = quantize(reals, DType::u8, params);
  expect_each_failure_named("quantize", [&] { quantize(reals, DType::u8, params); });
  expect_each_failure_named("dequantize", [&] { dequantize_into(bytes, reals); });
  expect_each_failure_named("requantize", [&] { requantize(bytes, DType::s8, params); });
}

TEST(FailedStart, OfAPoolStopsTheWorkersThatItHas) {
  const auto start = [] { const ThreadPool pool(4); };
  const int64_t count = allocations_of(start);
  const int64_t live = live_allocations();
  for (int64_t spared = 0; spared < count; ++spared) {
    EXPECT_TRUE(fails(spared, kAllThatFollow, start));
    ASSERT_EQ(live_allocations(), live) << "at allocation " << spared;
  }
}

TEST(FailedWrap, LeavesTheMemoryToTheCaller) {
  float data = 0;
  int deleted = 0;
  const auto wrap = [&] { Tensor::wrap(&data, DType::f32, {1}, {}, [&](void*) { ++deleted; }); };
  const int64_t count = allocations_of(wrap);
  for (int64_t spared = 0; spared < count; ++spared) {
    EXPECT_TRUE(fails(spared, kAllThatFollow, wrap));
  }
  EXPECT_EQ(deleted, 1);
}

}  // namespace
}  // namespace lowbit::test
