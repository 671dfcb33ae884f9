// Each function of the C builder, on numbers that can be worked out by hand.
#include <array>
#include <cmath>

#include "api/c/support.h"

namespace lowbit::test::c {
namespace {

using Floats = std::vector<float>;

class CBuilder : public testing::Test {
 protected:
  lowbit_value constant(const Sizes& shape, const Floats& values) {
    return add(lowbit_builder_constant, floats(shape, values).get(), LOWBIT_COPY);
  }
  lowbit_value indices(const Sizes& values) {
    return add(lowbit_builder_constant, filled(LOWBIT_S64, {std::ssize(values)}, values).get(),
               LOWBIT_BORROW);
  }
  lowbit_value number(double value, lowbit_type type = LOWBIT_F32) {
    return add(lowbit_builder_scalar, value, type);
  }

  template <typename Function, typename... Arguments>
  std::array<lowbit_value, 4> add_several(Function function, Arguments... arguments) {
    std::array<lowbit_value, 4> results = {};
    ok(function(g(), arguments..., results.data()));
    return results;
  }
  template <typename Function, typename... Arguments>
  lowbit_value add(Function function, Arguments... arguments) {
    return add_several(function, arguments...)[0];
  }

  void expect(lowbit_value value, Floats numbers) {
    const std::string name = std::to_string(expected_.size());
    ok(lowbit_builder_output(g(), name.c_str(), add(lowbit_builder_cast, value, LOWBIT_F32)));
    expected_.push_back(std::move(numbers));
  }

  void check(const Owned<lowbit_tensor>& x = nullptr) {
    const auto session = make<lowbit_session>(lowbit_builder_build, g(), nullptr);
    const lowbit_named_tensor input = {nullptr, x.get()};
    std::vector<lowbit_named_tensor> outputs(expected_.size());
    ok(lowbit_session_run(session.get(), &input, x ? 1 : 0, outputs.data(), outputs.size(),
                          nullptr));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Floats actual = elements<float>(Owned<lowbit_tensor>(outputs[i].tensor).get());
      EXPECT_TRUE(std::ranges::equal(actual, expected_[i],
                                     [](float a, float b) { return std::abs(a - b) < 1e-5F; }))
          << "output " << i << " is " << testing::PrintToString(actual);
    }
  }

  lowbit_builder* g() const { return builder_.get(); }

 private:
  Owned<lowbit_builder> builder_ = make<lowbit_builder>(lowbit_builder_create);
  std::vector<Floats> expected_;
};

constexpr int64_t kTwos[] = {2, 2};

TEST_F(CBuilder, ComputesOnAQuantizedInput) {
  const int64_t shape[] = {-1, 2};
  const char* names[] = {"rows", nullptr};
  const lowbit_value_info declared = {.struct_size = sizeof declared,
                                      .name = "x",
                                      .type = LOWBIT_U8,
                                      .rank = 2,
                                      .shape = shape,
                                      .axis_names = names,
                                      .scale = 0.5F,
                                      .zero_point = 10};
  const lowbit_value x = add(lowbit_builder_input, &declared);  // 1, -2; 3, 4
  const lowbit_range clamp = {0, 9};
  const lowbit_encoding coarse = {LOWBIT_S8, 3, 1};
  const lowbit_result_options result = {sizeof result, &clamp, &coarse};
  const lowbit_product_options product = {sizeof product, constant({1}, {0.25}), &result, 1};
  const lowbit_value y = add(lowbit_builder_matmul, x, constant({1, 2}, {1, 2}), &product);
  ok(lowbit_builder_set_name(g(), y, "layer"));
  const auto info = get<lowbit_value_info>(lowbit_builder_get_value, g(), y);
  EXPECT_EQ(Sizes(info.shape, info.shape + info.rank), (Sizes{-1, 1}));
  EXPECT_EQ(std::tuple(info.type, info.scale, info.zero_point), std::tuple(LOWBIT_S8, 3, 1));

  const lowbit_value levels = add(lowbit_builder_with_encoding, y, nullptr);
  expect(levels, {1, 4});
  expect(add(lowbit_builder_dequantize, add(lowbit_builder_with_encoding, levels, &coarse)),
         {0, 9});
  expect(add(lowbit_builder_quantize, x, &coarse), {0, -3, 3, 3});
  expect(add(lowbit_builder_clamp, x, &result), {0, 0, 3, 3});
  const float alpha = 0.5F;
  const lowbit_unary_options leaky = {sizeof leaky, &alpha};
  expect(add(lowbit_builder_unary, LOWBIT_UNARY_LEAKY_RELU, x, &leaky), {1, -1, 3, 4});
  const lowbit_value is_large =
      add(lowbit_builder_binary, LOWBIT_BINARY_GREATER, x, number(2), nullptr);
  expect(add(lowbit_builder_where, is_large, number(7), x), {1, -2, 7, 7});
  expect(add(lowbit_builder_einsum, "ij->j", &x, 1), {4, 2});
  const int64_t last = -1;
  const lowbit_reduce_options rows = {sizeof rows, &last, 1};
  expect(add(lowbit_builder_reduce, LOWBIT_REDUCE_MEAN, x, &rows), {-0.5, 3.5});
  expect(add(lowbit_builder_arg_max, x, 1, 1), {1, 0});
  expect(add_several(lowbit_builder_top_k, x, 1, 1, 0)[0], {1, 4});
  const auto share = [](float lead) { return 1 / (1 + std::exp(-lead)); };
  expect(add(lowbit_builder_softmax, x, 0, 0, nullptr), {share(-2), share(-6), share(2), share(6)});
  check(filled<uint8_t>(LOWBIT_U8, {2, 2}, {12, 6, 16, 18}));
}

TEST_F(CBuilder, WorksOnImages) {
  const lowbit_value x = constant({1, 2, 2, 1}, {1, 4, 3, 2});
  const lowbit_window_options same = {.struct_size = sizeof same, .same_padding = 1};
  const lowbit_conv_options conv = {
      .struct_size = sizeof conv, .bias = constant({1}, {10}), .window = &same};
  expect(add(lowbit_builder_convolution, x, constant({1, 1, 2, 1}, {1, -1}), &conv),
         {7, 14, 11, 12});
  expect(add(lowbit_builder_transposed_convolution, x, constant({1, 1, 2, 1}, {1, -1}), nullptr),
         {1, 3, -4, 3, -1, -2});
  expect(add(lowbit_builder_pool, LOWBIT_POOL_AVERAGE, x, kTwos, 2, nullptr), {2.5});
  expect(add(lowbit_builder_max_unpool,
             add(lowbit_builder_pool, LOWBIT_POOL_MAX, x, kTwos, 2, nullptr),
             add(lowbit_builder_pool, LOWBIT_POOL_MAX_INDICES, x, kTwos, 2, nullptr), kTwos, 2,
             nullptr),
         {0, 4, 0, 0});
  const int64_t sizes[] = {2, 3};
  const lowbit_resize_options resize = {.struct_size = sizeof resize,
                                        .sizes = sizes,
                                        .size_count = 2,
                                        .coordinates = LOWBIT_ALIGN_CORNERS};
  expect(add(lowbit_builder_resize, x, &resize), {1, 2.5, 4, 3, 2.5, 2});
  const lowbit_value wide = constant({1, 2, 4, 1}, {0, 1, 2, 3, 4, 5, 6, 7});
  const lowbit_value deep = add(lowbit_builder_space_to_depth, wide, 2);
  expect(deep, {0, 1, 4, 5, 2, 3, 6, 7});
  expect(add(lowbit_builder_depth_to_space, deep, 2), {0, 1, 2, 3, 4, 5, 6, 7});
  const lowbit_value boxes = constant({1, 2, 4}, {0, 0, 1, 1, 0, 0, 1, 1});
  expect(add_several(lowbit_builder_detections, boxes, constant({1, 2, 1}, {0.5, 1}), nullptr)[3],
         {1});
  check();
}

TEST_F(CBuilder, NormalisesAndAttends) {
  const lowbit_value x = constant({1, 2, 2}, {1, 7, -7, -1});
  const lowbit_value scale = constant({2}, {1, 2});
  const float zero = 0;
  const lowbit_norm_options norm = {sizeof norm, constant({2}, {10, 0}), &zero};
  expect(add(lowbit_builder_layer_norm, x, scale, &norm), {9, 2, 9, 2});
  expect(add(lowbit_builder_rms_norm, x, scale, &norm), {10.2, 2.8, 8.6, -0.4});
  expect(add(lowbit_builder_group_norm, x, 2, 0, &norm), {11, 1, 9, -1});
  expect(add(lowbit_builder_batch_norm, x, scale, constant({2}, {4, 1}), 0, &norm), {10, 5, 6, -3});
  const lowbit_value zeros = constant({1, 2, 2}, {0, 0, 0, 0});
  const lowbit_attention_options causal = {.struct_size = sizeof causal, .heads = 1, .causal = 1};
  expect(add(lowbit_builder_attention, zeros, x, x, &causal), {1, 7, -3, 3});
  const lowbit_rotary_options rotary = {sizeof rotary, 1};
  expect(add(lowbit_builder_rotary, x, constant({2, 1}, {1, 0}), constant({2, 1}, {0, 1}), &rotary),
         {1, 7, 1, -7});
  const lowbit_recurrence_options layer = {.struct_size = sizeof layer, .batch_first = 1};
  expect(add(lowbit_builder_recurrent, LOWBIT_CELL_RNN_RELU, x, constant({1, 2}, {1, 1}),
             constant({1, 1}, {2}), &layer),
         {8, 8});
  check();
}

TEST_F(CBuilder, MovesElements) {
  const int64_t swap[] = {1, 0};
  const lowbit_value row = constant({4}, {1, 2, 3, 4});
  const lowbit_value x =
      add(lowbit_builder_transpose, add(lowbit_builder_unflatten, row, 0, kTwos, 2), swap, 2);
  expect(add(lowbit_builder_slice, add(lowbit_builder_flatten, x, 0, 1), 0, 1, 4, 2), {3, 4});
  expect(add(lowbit_builder_gather, add(lowbit_builder_reshape, row, kTwos, 2), indices({1}), 1),
         {2, 4});
  const lowbit_bag_options bags = {sizeof bags, indices({0, 1}), 0, LOWBIT_REDUCE_MEAN};
  expect(add(lowbit_builder_embedding_bag, x, indices({1, 0, 1}), &bags), {2, 4, 1.5, 3.5});
  const auto halves = add_several(lowbit_builder_split, row, 0, kTwos, 2);
  const lowbit_value parts[] = {halves[1], halves[0]};
  expect(add(lowbit_builder_concat, parts, 2, 0), {3, 4, 1, 2});
  const lowbit_value column = add(lowbit_builder_unsqueeze, halves[0], swap, 1);
  expect(add(lowbit_builder_broadcast, column, kTwos, 2), {1, 1, 2, 2});
  expect(add(lowbit_builder_pad, add(lowbit_builder_squeeze, column, swap, 1), swap, 2,
             LOWBIT_BORDER_CONSTANT, 9.0),
         {9, 1, 2});
  expect(add(lowbit_builder_update_slice, row, halves[0], indices({1})), {1, 1, 2, 4});
  check();
}

// Returns the product of its first and last parameter, or without any its context's value.
lowbit_status multiply_parameters(void* context, lowbit_builder* g, const lowbit_value* parameters,
                                  size_t count, lowbit_value* results) {
  if (count == 0) {
    return lowbit_builder_unary(g, LOWBIT_UNARY_NEGATE, *static_cast<lowbit_value*>(context),
                                nullptr, results);
  }
  const lowbit_value first =
      context != nullptr ? *static_cast<lowbit_value*>(context) : parameters[0];
  return lowbit_builder_binary(g, LOWBIT_BINARY_MULTIPLY, first, parameters[count - 1], nullptr,
                               results);
}

TEST_F(CBuilder, HasControlFlowAndOnnxsOperators) {
  lowbit_value two = number(2);
  lowbit_value row = constant({3}, {2, 3, 4});
  const lowbit_body with_two = {sizeof with_two, multiply_parameters, &two, 1};
  const lowbit_body with_row = {sizeof with_row, multiply_parameters, &row, 1};
  const lowbit_body alone = {sizeof alone, multiply_parameters, nullptr, 1};
  expect(add(lowbit_builder_if_else, number(0, LOWBIT_BOOL), &with_two, &with_row), {-2, -3, -4});
  expect(add(lowbit_builder_loop, number(3, LOWBIT_S64), 0, &row, 1, &with_two), {16, 24, 32});
  expect(add(lowbit_builder_scan, &two, 1, &row, 1, &alone), {48});

  lowbit_value sequence = 0;
  ok(lowbit_builder_onnx(g(), "SequenceConstruct", &row, 1, nullptr, &sequence, 1));
  sequence = add(lowbit_builder_map_sequences, &sequence, 1, &alone);
  const int64_t axis = 0;
  const lowbit_attribute attribute = {"axis", LOWBIT_ATTRIBUTE_INT, 0, &axis};
  const lowbit_onnx_options options = {sizeof options, &attribute, 1};
  lowbit_value y = 0;
  ok(lowbit_builder_onnx(g(), "ConcatFromSequence", &sequence, 1, &options, &y, 1));
  expect(y, {4, 9, 16});

  EXPECT_TRUE(
      refused(lowbit_builder_loop(g(), indices({1}), 0, &row, 1, &alone, &y), "(Mul): the type"));
  check();
}

TEST_F(CBuilder, RefusesBadArgumentsAndGoesOn) {
  const lowbit_value x = number(3);
  lowbit_value y = 0;
  EXPECT_TRUE(refused(lowbit_builder_dequantize(nullptr, x, &y), "builder is null"));
  EXPECT_TRUE(refused(lowbit_builder_dequantize(g(), x, nullptr), "result is null"));
  EXPECT_TRUE(refused(lowbit_builder_unary(g(), 0, x, nullptr, &y), "function is 0"));
  EXPECT_TRUE(refused(lowbit_builder_unary(g(), 99, x, nullptr, &y), "function is 99"));
  EXPECT_TRUE(refused(lowbit_builder_clamp(g(), 12345, nullptr, &y), "another builder"));
  EXPECT_TRUE(refused(lowbit_builder_reshape(g(), x, nullptr, 2, &y), "shape is null"));
  EXPECT_TRUE(refused(lowbit_builder_if_else(g(), x, nullptr, nullptr, &y), "body is null"));
  EXPECT_EQ(y, 0);
  expect(x, {3});
  check();
}

TEST(CAbi, TheBuildersStructsKeepTheirSizes) {
  static_assert(LOWBIT_UNARY_RELU == 24 && LOWBIT_UNARY_BITWISE_NOT == 29 &&
                LOWBIT_BINARY_GREATER_OR_EQUAL == 22);
  EXPECT_EQ((std::vector{sizeof(lowbit_result_options), sizeof(lowbit_window_options),
                         sizeof(lowbit_unary_options), sizeof(lowbit_product_options),
                         sizeof(lowbit_conv_options), sizeof(lowbit_transposed_conv_options),
                         sizeof(lowbit_pool_options), sizeof(lowbit_resize_options),
                         sizeof(lowbit_detection_options), sizeof(lowbit_reduce_options),
                         sizeof(lowbit_norm_options), sizeof(lowbit_attention_options),
                         sizeof(lowbit_rotary_options), sizeof(lowbit_recurrence_options),
                         sizeof(lowbit_body), sizeof(lowbit_attribute), sizeof(lowbit_onnx_options),
                         sizeof(lowbit_bag_options)}),
            (std::vector<size_t>{24, 64, 24, 32, 48, 64, 32, 64, 48, 40, 24, 56, 32, 64, 32, 24, 40,
                                 48}));
}

}  // namespace
}  // namespace lowbit::test::c
