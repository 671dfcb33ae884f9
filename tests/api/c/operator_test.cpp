#include <cmath>
#include <random>

#include "api/c/support.h"
#include "lowbit/cpu.h"

namespace lowbit::test::c {
namespace {

using Floats = std::vector<float>;

Owned<lowbit_tensor> run(const Owned<lowbit_operator>& op, const Owned<lowbit_tensor>& input) {
  return make<lowbit_tensor>(lowbit_operator_run, op.get(), input.get(), nullptr);
}

template <typename T>
std::vector<T> random_bytes(size_t count) {
  std::mt19937 random(static_cast<unsigned>(count));
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(random());
  return values;
}

// Two groups of 2 input and 3 output channels, and a 2x3 kernel over a 7x6 image. No two options
// are alike, so none can stand in for another.
class CConvolution : public testing::Test {
 protected:
  int64_t sum_at(int64_t row, int64_t column, int64_t k) const {
    int64_t sum = bias_[k];
    for (int64_t tap = 0; tap < 12; ++tap) {
      const int64_t y = row * 2 + tap % 6 / 3 - 1;
      const int64_t x = column + tap % 3 * 2;
      if (y < 0 || y >= 7 || x >= 6) continue;
      sum += (x_[(y * 6 + x) * 4 + k / 3 * 2 + tap / 6] - 120) *
             (w_[k * 12 + tap] - zero_points_[k / 3]);
    }
    return sum;
  }

  // The scales are powers of two, so this is exact.
  std::vector<uint8_t> expected() const {
    std::vector<uint8_t> y;
    for (int64_t i = 0; i < 5 * 3 * 6; ++i) {
      const double real =
          static_cast<double>(sum_at(i / 18, i / 6 % 3, i % 6)) * 0.5 * scales_[i % 6];
      y.push_back(static_cast<uint8_t>(std::nearbyint(std::clamp(real, -160.0, 200.0) / 4) + 100));
    }
    return y;
  }

  lowbit_status create(lowbit_operator** op) const {
    return lowbit_convolution_create(weights_.get(), biases_.get(), &options_, op);
  }

  Owned<lowbit_operator> convolution() const {
    return make<lowbit_operator>([&](lowbit_operator** op) { return create(op); });
  }

  std::vector<uint8_t> x_ = random_bytes<uint8_t>(7 * 6 * 4);
  std::vector<int8_t> w_ = random_bytes<int8_t>(6 * 12);
  std::vector<int32_t> bias_ = {900, -700, 0, 50, 3000, -1};
  Floats scales_ = {0x1p-5F, 0x1p-6F, 0x1p-7F, 0x1p-6F, 0x1p-8F, 0x1p-5F};
  std::vector<int32_t> zero_points_ = {3, -2};
  Sizes strides_ = {2, 1};
  Sizes dilations_ = {1, 2};
  Sizes padding_ = {1, 0, 2, 1};
  lowbit_range clamp_ = {-160, 200};
  Owned<lowbit_tensor> input_ = filled(LOWBIT_U8, {1, 7, 6, 4}, x_);
  Owned<lowbit_tensor> weights_ = filled(LOWBIT_S8, {6, 2, 2, 3}, w_);
  Owned<lowbit_tensor> biases_ = filled(LOWBIT_S32, {6}, bias_);
  lowbit_convolution_options options_ = {.struct_size = sizeof options_,
                                         .groups = 2,
                                         .input = {LOWBIT_U8, 0.5F, 120},
                                         .output = {LOWBIT_U8, 4, 100},
                                         .clamp = &clamp_,
                                         .layout = LOWBIT_LAYOUT_KCRS,
                                         .weight_scales = scales_.data(),
                                         .weight_scale_count = 6,
                                         .weight_zero_points = zero_points_.data(),
                                         .weight_zero_point_count = 2,
                                         .strides = strides_.data(),
                                         .stride_count = 2,
                                         .dilations = dilations_.data(),
                                         .dilation_count = 2,
                                         .padding = padding_.data(),
                                         .padding_count = 4};
};

TEST_F(CConvolution, MatchesIntegerArithmetic) {
  const auto op = convolution();
  weights_.reset();
  const auto y = run(op, input_);
  EXPECT_EQ(shape_of(y.get()), (Sizes{1, 5, 3, 6}));
  EXPECT_EQ(elements<uint8_t>(y.get()), expected());
  const auto params = get<lowbit_quantization>(lowbit_tensor_get_quantization, y.get());
  EXPECT_EQ(params.granularity, LOWBIT_PER_TENSOR);
  EXPECT_EQ(params.scales[0], 4);
  EXPECT_EQ(params.zero_points[0], 100);
  EXPECT_EQ(elements<int8_t>(make<lowbit_tensor>(lowbit_operator_unpack, op.get()).get()), w_);
}

TEST_F(CConvolution, RunsAPlanThatOutlivesIt) {
  const auto plan =
      make<lowbit_plan>(lowbit_plan_create, convolution().get(), shape_of(input_.get()).data(), 4);
  const auto pool = make<lowbit_executor>(lowbit_thread_pool_create, 3);
  const auto info = get<lowbit_plan_info>(lowbit_plan_get_info, plan.get(), pool.get());
  const auto alone = get<lowbit_plan_info>(lowbit_plan_get_info, plan.get(), nullptr);
  EXPECT_GT(info.workspace_size, alone.workspace_size);
  EXPECT_TRUE(std::string(info.kernel).ends_with("/" + cpu_info().isa)) << info.kernel;

  const auto y = empty(info.output_type, {info.output_shape, info.output_shape + info.output_rank});
  std::vector<char> memory(info.workspace_size + info.workspace_alignment);
  char* workspace =
      memory.data() + -reinterpret_cast<uintptr_t>(memory.data()) % info.workspace_alignment;
  const auto run_plan = [&](char* start, size_t size) {
    return lowbit_plan_run(plan.get(), input_.get(), y.get(), start, size, pool.get());
  };
  ok(run_plan(workspace, info.workspace_size));
  EXPECT_EQ(elements<uint8_t>(y.get()), expected());
  EXPECT_TRUE(refused(run_plan(workspace, info.workspace_size - 1), "are needed"));
  EXPECT_TRUE(refused(run_plan(workspace + 1, info.workspace_size), "aligned"));
  EXPECT_TRUE(refused(run_plan(nullptr, info.workspace_size), "workspace is null"));

  const auto z = empty(info.output_type, {info.output_shape, info.output_shape + info.output_rank});
  ok(lowbit_plan_run(plan.get(), input_.get(), z.get(), nullptr, 0, pool.get()));
  EXPECT_EQ(elements<uint8_t>(z.get()), expected());
}

TEST_F(CConvolution, RefusesBadOptions) {
  using Options = lowbit_convolution_options;
  const std::pair<void (*)(Options&), const char*> faults[] = {
      {[](Options& o) { o.layout = 4; }, "layout is 4, which is not a lowbit_weight_layout"},
      {[](Options& o) { o.input.type = 0; }, "input.type is 0"},
      {[](Options& o) { o.output.type = 99; }, "output.type is 99"},
      {[](Options& o) { o.output.scale = 0; }, "output.scale is 0"},
      {[](Options& o) { o.stride_count = 0; }, "strides is set, but its count is 0"},
      {[](Options& o) { o.padding = nullptr; }, "padding is null"},
      {[](Options& o) { o.groups = -2; }, "Convolution"}};
  const Options good = options_;
  for (const auto& [spoil, words] : faults) {
    spoil(options_ = good);
    lowbit_operator* op = nullptr;
    EXPECT_TRUE(refused(create(&op), words));
  }
}

TEST(COperator, ReadsEachWeightLayout) {
  // One group, two filters and two channels, and a kernel of two taps over two pixels.
  const auto x = floats({1, 2, 2}, {1, 10, 100, 1000});
  const std::tuple<lowbit_weight_layout, Sizes, Floats> layouts[] = {
      {LOWBIT_LAYOUT_KRSC, {2, 2, 2}, {4321, 8765}},
      {LOWBIT_LAYOUT_KCRS, {2, 2, 2}, {4231, 8675}},
      {LOWBIT_LAYOUT_GKRSC, {1, 2, 2, 2}, {4321, 8765}},
      {LOWBIT_LAYOUT_GRSCK, {1, 2, 2, 2}, {7531, 8642}}};
  for (const auto& [layout, shape, expected] : layouts) {
    const lowbit_convolution_options options = {.struct_size = sizeof options, .layout = layout};
    const auto op =
        make<lowbit_operator>(lowbit_convolution_create,
                              floats(shape, {1, 2, 3, 4, 5, 6, 7, 8}).get(), nullptr, &options);
    EXPECT_EQ(elements<float>(run(op, x).get()), expected) << layout;
  }
}

TEST(COperator, MultipliesMatrices) {
  const auto x = floats({1, 2}, {1, 10});
  const auto w = floats({2, 2}, {1, 2, 3, 4});
  const auto bias = floats({2}, {0.5F, -100});
  const auto product = [&](const lowbit_matmul_options* options) {
    const auto op = make<lowbit_operator>(lowbit_matmul_create, w.get(), bias.get(), options);
    return elements<float>(run(op, x).get());
  };
  EXPECT_EQ(product(nullptr), (Floats{31.5F, -58}));
  const lowbit_range relu = {0, INFINITY};
  const lowbit_matmul_options options = {
      .struct_size = sizeof options, .clamp = &relu, .transposed = 1};
  EXPECT_EQ(product(&options), (Floats{21.5F, 0}));
}

TEST(COperator, GivesIntegerSumsOfQuantizedWeights) {
  const auto x = filled<uint8_t>(LOWBIT_U8, {1, 2}, {10, 200});
  const auto w = filled<int8_t>(LOWBIT_S8, {2, 1}, {-3, 5});
  set_scale(w.get(), 0.5, 1);
  for (const int plain : {0, 1}) {
    const lowbit_matmul_options options = {.struct_size = sizeof options,
                                           .input = {LOWBIT_U8, 2, 7},
                                           .output = {LOWBIT_S32},
                                           .plain_sums = plain};
    const auto op = make<lowbit_operator>(lowbit_matmul_create, w.get(), nullptr, &options);
    EXPECT_EQ(elements<int32_t>(run(op, x).get())[0],
              plain ? 10 * -3 + 200 * 5 : (10 - 7) * (-3 - 1) + (200 - 7) * (5 - 1));
  }
}

TEST(COperator, Reduces) {
  const auto x = floats({2, 2}, {1, 4, -2, 8});
  const int64_t axis = -1;
  lowbit_reduction_options options = {
      .struct_size = sizeof options, .axes = &axis, .axis_count = 1, .keep_dims = 1};
  const std::pair<lowbit_reduce, Floats> cases[] = {{LOWBIT_REDUCE_SUM, {5, 6}},
                                                    {LOWBIT_REDUCE_MEAN, {2.5F, 3}},
                                                    {LOWBIT_REDUCE_MIN, {1, -2}},
                                                    {LOWBIT_REDUCE_MAX, {4, 8}}};
  for (const auto& [function, expected] : cases) {
    const auto y = run(make<lowbit_operator>(lowbit_reduction_create, function, &options), x);
    EXPECT_EQ(shape_of(y.get()), (Sizes{2, 1}));
    EXPECT_EQ(elements<float>(y.get()), expected);
  }

  const auto q = filled<uint8_t>(LOWBIT_U8, {2}, {14, 22});
  options = {.struct_size = sizeof options, .input = {LOWBIT_U8, 0.5F, 10}};
  const auto sum = [&] {
    return run(make<lowbit_operator>(lowbit_reduction_create, LOWBIT_REDUCE_SUM, &options), q);
  };
  EXPECT_EQ(elements<uint8_t>(sum().get())[0], 26);
  options.output = {LOWBIT_S8, 2, -20};
  EXPECT_EQ(elements<int8_t>(sum().get())[0], -16);

  lowbit_operator* op = nullptr;
  EXPECT_TRUE(refused(lowbit_reduction_create(0, nullptr, &op), "not a lowbit_reduce"));
}

TEST(COperator, RunsAChannelAffineInPlace) {
  const auto scale = floats({2}, {2, -1});
  const auto bias = floats({2}, {1, 0});
  const lowbit_range clamp = {-3, 8};
  lowbit_channel_affine_options options = {.struct_size = sizeof options, .clamp = &clamp};
  const auto affine = [&] {
    return make<lowbit_operator>(lowbit_channel_affine_create, scale.get(), bias.get(), &options);
  };
  Floats memory = {1, 2, 99, 4, 5, 99};
  const int64_t shape[] = {2, 2};
  const int64_t strides[] = {3, 1};
  const auto x =
      make<lowbit_tensor>(lowbit_tensor_wrap, memory.data(), LOWBIT_F32, shape, strides, 2);
  ok(lowbit_channel_affine_run(affine().get(), x.get(), x.get(), nullptr));
  EXPECT_EQ(memory, (Floats{3, -2, 99, 8, -3, 99}));

  options.type = LOWBIT_F16;
  const auto ones = filled<uint16_t>(LOWBIT_F16, {2}, {0x3C00, 0x3C00});
  EXPECT_EQ(elements<uint16_t>(run(affine(), ones).get()),
            (std::vector<uint16_t>{0x4200, 0xBC00}));  // 3 and -1

  options.reserved = 1;
  lowbit_operator* op = nullptr;
  EXPECT_TRUE(refused(lowbit_channel_affine_create(scale.get(), bias.get(), &options, &op),
                      "reserved", LOWBIT_ERROR_UNSUPPORTED));
}

TEST(COperator, RefusesACallOfAnotherKind) {
  const auto sum = make<lowbit_operator>(lowbit_reduction_create, LOWBIT_REDUCE_SUM, nullptr);
  const auto x = floats({1}, {1});
  lowbit_tensor* weights = nullptr;
  EXPECT_TRUE(refused(lowbit_operator_unpack(sum.get(), &weights), "not a convolution"));
  EXPECT_TRUE(refused(lowbit_channel_affine_run(sum.get(), x.get(), x.get(), nullptr),
                      "not a channel affine"));
}

}  // namespace
}  // namespace lowbit::test::c
