#include <tuple>

#include "api/c/support.h"

namespace lowbit::test::c {
namespace {

TEST(CTensor, HasEachTypeUnderItsOnnxNumber) {
  const std::tuple<lowbit_type, int, size_t, std::string> types[] = {
      {LOWBIT_F32, 1, 32, "f32"},
      {LOWBIT_U8, 2, 8, "u8"},
      {LOWBIT_S8, 3, 8, "s8"},
      {LOWBIT_U16, 4, 16, "u16"},
      {LOWBIT_S16, 5, 16, "s16"},
      {LOWBIT_S32, 6, 32, "s32"},
      {LOWBIT_S64, 7, 64, "s64"},
      {LOWBIT_BOOL, 9, 8, "bool"},
      {LOWBIT_F16, 10, 16, "f16"},
      {LOWBIT_F64, 11, 64, "f64"},
      {LOWBIT_U32, 12, 32, "u32"},
      {LOWBIT_U64, 13, 64, "u64"},
      {LOWBIT_BF16, 16, 16, "bf16"},
      {LOWBIT_U4, 21, 4, "u4"},
      {LOWBIT_S4, 22, 4, "s4"},
      {LOWBIT_U2, 25, 2, "u2"},
      {LOWBIT_S2, 26, 2, "s2"},
      {LOWBIT_F8E4M3FN, 17, 8, "f8e4m3fn"},
      {LOWBIT_F8E4M3FNUZ, 18, 8, "f8e4m3fnuz"},
      {LOWBIT_F8E5M2, 19, 8, "f8e5m2"},
      {LOWBIT_F8E5M2FNUZ, 20, 8, "f8e5m2fnuz"},
      {LOWBIT_F4E2M1, 23, 4, "f4e2m1"},
      {LOWBIT_F8E8M0, 24, 8, "f8e8m0"}};
  const auto sum = make<lowbit_operator>(lowbit_reduction_create, LOWBIT_REDUCE_SUM, nullptr);
  for (const auto& [type, number, bits, name] : types) {
    EXPECT_EQ(type, number);
    const auto tensor = empty(type, {2, 4});
    const lowbit_tensor_info info = info_of(tensor.get());
    EXPECT_EQ(info.type, type);
    EXPECT_EQ(info.element_count, 8U);
    EXPECT_EQ(info.byte_size, bits);
    if (type == LOWBIT_F32) continue;
    // The message shows which type the library takes it for.
    lowbit_tensor* result = nullptr;
    EXPECT_TRUE(refused(lowbit_operator_run(sum.get(), tensor.get(), nullptr, &result),
                        "the input is " + name + ","));
  }
}

TEST(CTensor, MayBeAScalarOrEmpty) {
  const auto scalar = make<lowbit_tensor>(lowbit_tensor_create, LOWBIT_F32, nullptr, 0);
  EXPECT_EQ(info_of(scalar.get()).element_count, 1U);
  const Sizes shape = {0, 3};
  const auto none =
      make<lowbit_tensor>(lowbit_tensor_wrap, nullptr, LOWBIT_F32, shape.data(), nullptr, 2);
  EXPECT_EQ(shape_of(none.get()), shape);
}

TEST(CTensor, QuantizesAStridedViewOfTheCallersMemory) {
  float data[] = {0.25F, 0.75F, -100, 1.25F, 1000, -1};
  const Sizes shape = {3, 2};
  const Sizes strides = {1, 3};
  const auto x =
      make<lowbit_tensor>(lowbit_tensor_wrap, data, LOWBIT_F32, shape.data(), strides.data(), 2);
  const lowbit_tensor_info info = info_of(x.get());
  EXPECT_EQ(info.data, data);
  EXPECT_EQ(Sizes(info.strides, info.strides + 2), strides);
  EXPECT_FALSE(info.is_contiguous);

  const auto q = empty(LOWBIT_U8, shape);
  EXPECT_TRUE(info_of(q.get()).is_contiguous);
  set_scale(q.get(), 0.5, 10);
  ok(lowbit_quantize(x.get(), q.get(), nullptr));
  EXPECT_EQ(elements<uint8_t>(q.get()), (std::vector<uint8_t>{10, 12, 12, 255, 0, 8}));

  const auto pool = make<lowbit_executor>(lowbit_thread_pool_create, 2);
  const auto finer = empty(LOWBIT_S8, shape);
  set_scale(finer.get(), 0.25, -1);
  ok(lowbit_requantize(q.get(), finer.get(), pool.get()));
  EXPECT_EQ(elements<int8_t>(finer.get()), (std::vector<int8_t>{-1, 3, 3, 127, -21, -5}));

  ok(lowbit_dequantize(q.get(), x.get(), nullptr));
  EXPECT_EQ(std::vector(data, data + 6), (std::vector<float>{0, 1, -5, 1, 122.5F, -1}));
}

TEST(CTensor, CarriesParametersPerChannelAndPerBlock) {
  const auto q = filled<uint8_t>(LOWBIT_U4, {2, 4}, {0x21, 0x43, 0x65, 0x87});  // 1 to 8
  const auto real = empty(LOWBIT_F32, {2, 4});
  const std::vector<double> scales = {1, 2, 0.5, 10};
  const Sizes zero_points = {0, 1, 2, 3};
  lowbit_quantization params = {.struct_size = sizeof params,
                                .granularity = LOWBIT_PER_CHANNEL,
                                .axis = -1,
                                .count = 4,
                                .scales = scales.data()};
  ok(lowbit_tensor_set_quantization(q.get(), &params));
  ok(lowbit_dequantize(q.get(), real.get(), nullptr));
  EXPECT_EQ(elements<float>(real.get()), (std::vector<float>{1, 4, 1.5, 40, 5, 12, 3.5, 80}));

  params.granularity = LOWBIT_PER_BLOCK;
  params.block_size = 2;
  params.zero_points = zero_points.data();
  ok(lowbit_tensor_set_quantization(q.get(), &params));
  ok(lowbit_dequantize(q.get(), real.get(), nullptr));
  EXPECT_EQ(elements<float>(real.get()), (std::vector<float>{1, 2, 4, 6, 1.5, 2, 40, 50}));

  const auto held = get<lowbit_quantization>(lowbit_tensor_get_quantization, q.get());
  EXPECT_EQ(held.granularity, LOWBIT_PER_BLOCK);
  EXPECT_EQ(held.axis, 1);
  EXPECT_EQ(held.block_size, 2);
  EXPECT_EQ(std::vector(held.scales, held.scales + held.count), scales);
  EXPECT_EQ(Sizes(held.zero_points, held.zero_points + held.count), zero_points);
  ok(lowbit_tensor_set_quantization(q.get(), &held));

  ok(lowbit_tensor_set_quantization(q.get(), nullptr));
  EXPECT_EQ(get<lowbit_quantization>(lowbit_tensor_get_quantization, q.get()).granularity,
            LOWBIT_NOT_QUANTIZED);
  EXPECT_TRUE(refused(lowbit_dequantize(q.get(), real.get(), nullptr), "quantized"));
}

TEST(CTensor, KeepsItsParametersWhenNewOnesAreRefused) {
  const auto q = empty(LOWBIT_U8, {3});
  set_scale(q.get(), 4, 5);
  const double scales[] = {1, 2};
  const auto set = [&](lowbit_granularity granularity, int64_t block_size, const double* list) {
    const lowbit_quantization params = {sizeof params, granularity, 0, block_size, 2, list};
    return lowbit_tensor_set_quantization(q.get(), &params);
  };
  EXPECT_TRUE(refused(set(4, 0, scales), "granularity is 4, which is not a lowbit_granularity"));
  EXPECT_TRUE(refused(set(LOWBIT_NOT_QUANTIZED, 0, scales), "no granularity"));
  EXPECT_TRUE(refused(set(LOWBIT_PER_TENSOR, 0, scales), "count is 2"));
  EXPECT_TRUE(refused(set(LOWBIT_PER_CHANNEL, 0, scales), "has 3 channels"));
  EXPECT_TRUE(refused(set(LOWBIT_PER_CHANNEL, 2, scales), "block_size is 2"));
  EXPECT_TRUE(refused(set(LOWBIT_PER_BLOCK, 0, scales), "block size is 0"));
  EXPECT_TRUE(refused(set(LOWBIT_PER_BLOCK, 2, nullptr), "scales is null"));
  EXPECT_EQ(get<lowbit_quantization>(lowbit_tensor_get_quantization, q.get()).scales[0], 4);
}

TEST(CTensor, RefusesBadTypesAndShapes) {
  lowbit_tensor* tensor = nullptr;
  const int64_t sizes[] = {INT64_MAX, INT64_MAX, -1};
  for (const lowbit_type type : {0, -1, 8, 257}) {
    EXPECT_TRUE(refused(lowbit_tensor_create(type, nullptr, 0, &tensor), "not a lowbit_type"));
  }
  EXPECT_TRUE(refused(lowbit_tensor_create(LOWBIT_U8, sizes + 2, 1, &tensor), "-1"));
  EXPECT_TRUE(refused(lowbit_tensor_create(LOWBIT_U8, sizes, SIZE_MAX, &tensor), "length"));
  EXPECT_EQ(lowbit_tensor_create(LOWBIT_U8, sizes, 2, &tensor), LOWBIT_ERROR_LIMIT_EXCEEDED);
}

}  // namespace
}  // namespace lowbit::test::c
