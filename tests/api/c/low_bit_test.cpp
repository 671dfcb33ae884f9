#include <gtest/gtest.h>

#include "api/c/support.h"

namespace lowbit::test::c {
namespace {

TEST(CEmbeddingBag, SumsPackedRowsIntoANewTensorOrABuffer) {
  const std::vector<float> values = {0, 15, 2, 32, -15, 0};
  const auto packed =
      make<lowbit_tensor>(lowbit_pack_embeddings, floats({3, 2}, values).get(), 4, nullptr);
  EXPECT_EQ(elements<float>(
                make<lowbit_tensor>(lowbit_unpack_embeddings, packed.get(), 4, nullptr).get()),
            values);

  const auto remapping = filled<int32_t>(LOWBIT_S32, {4}, {2, -1, 1, 0});
  const int64_t padding = 3;
  const lowbit_embedding_bag_options options = {.struct_size = sizeof options,
                                                .mode = LOWBIT_REDUCE_MEAN,
                                                .bits = 4,
                                                .include_last_offset = 1,
                                                .padding_index = &padding,
                                                .remapping = remapping.get()};
  const auto bag = make<lowbit_embedding_bag>(lowbit_embedding_bag_create, packed.get(), &options);
  const auto indices = filled<int64_t>(LOWBIT_S64, {4}, {0, 1, 2, 3});
  const auto offsets = filled<int32_t>(LOWBIT_S32, {3}, {0, 2, 4});
  const auto means = make<lowbit_tensor>(lowbit_embedding_bag_run, bag.get(), indices.get(),
                                         offsets.get(), nullptr, nullptr);
  EXPECT_EQ(elements<float>(means.get()), (std::vector<float>{-7.5, 0, 2, 32}));

  const auto plain = make<lowbit_embedding_bag>(lowbit_embedding_bag_create,
                                                floats({3, 2}, values).get(), nullptr);
  const auto buffer = empty(LOWBIT_F32, {1, 2});
  lowbit_tensor* output = buffer.get();
  const auto run = [&](int64_t index) {
    return lowbit_embedding_bag_run(plain.get(),
                                    filled<int64_t>(LOWBIT_S64, {1, 2}, {0, index}).get(), nullptr,
                                    floats({1, 2}, {2, -1}).get(), nullptr, &output);
  };
  ok(run(1));
  EXPECT_EQ(elements<float>(buffer.get()), (std::vector<float>{-2, -2}));
  EXPECT_TRUE(refused(run(3), "the index 3 at position 1 is out of range for 3 rows"));
}

TEST(CMatMul, TakesFloatsOrAScaleForEachCall) {
  const auto weights = filled<int8_t>(LOWBIT_S8, {2, 1}, {1, 2});
  const auto multiply = [&](lowbit_matmul_options options, const lowbit_tensor* x) {
    options.struct_size = sizeof options;
    const auto op = make<lowbit_operator>(lowbit_matmul_create, weights.get(), nullptr, &options);
    return elements<float>(make<lowbit_tensor>(lowbit_operator_run, op.get(), x, nullptr).get())[0];
  };
  const auto reals = floats({2}, {127, 1.25});
  EXPECT_EQ(multiply({}, reals.get()), 129);
  EXPECT_EQ(multiply({.keep_float_input = 1}, reals.get()), 129.5);
  const auto levels = filled<uint8_t>(LOWBIT_U8, {2}, {10, 20});
  set_scale(levels.get(), 0.5, 4);
  EXPECT_EQ(multiply({.input = {LOWBIT_U8}, .input_scale_per_call = 1}, levels.get()), 19);
}

}  // namespace
}  // namespace lowbit::test::c
