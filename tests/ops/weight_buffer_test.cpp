#include "ops/weight_buffer.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/memory_account.h"
#include "ops/packing_memo.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

constexpr size_t kWeightBytes = 4096;

// Zeros, but for one byte.
ops::WeightBuffer marked_weights(size_t place, size_t size = kWeightBytes) {
  AlignedBuffer buffer = AlignedBuffer::zeroed(size);
  buffer.data()[place] = std::byte{1};
  return ops::WeightBuffer(std::move(buffer));
}

TEST(WeightBuffer, SharesOnlyEqualBytesAndOnlyInAStore) {
  const ops::WeightBuffer outside = marked_weights(0);
  EXPECT_NE(marked_weights(0).data(), outside.data());

  const ops::WeightStore store;
  std::vector<ops::WeightBuffer> all;
  all.reserve(kWeightBytes);
  for (size_t place = 0; place < kWeightBytes; ++place) all.push_back(marked_weights(place));
  for (size_t place = 0; place < kWeightBytes; ++place) {
    ASSERT_EQ(all[place].data()[place], std::byte{1});
    ASSERT_EQ(marked_weights(place).data(), all[place].data());
  }
  EXPECT_NE(marked_weights(0, kWeightBytes + 1).data(), all[0].data());
  EXPECT_EQ(ops::WeightBuffer::copy_of({outside.data(), kWeightBytes}).data(), all[0].data());
}

TEST(WeightBuffer, AStoreKeepsNothingAliveAndMayEndFirst) {
  const ChargeTo limit(std::make_shared<MemoryAccount>(3 * kWeightBytes));
  ops::WeightBuffer last;
  {
    const ops::WeightStore store;
    for (size_t turn = 0; turn < 20; ++turn) last = marked_weights(turn % 3);
  }
  EXPECT_EQ(last.data()[19 % 3], std::byte{1});
}

TEST(WeightBuffer, BorrowedMemoryKeepsItsOwner) {
  auto owner = std::make_shared<AlignedBuffer>(kWeightBytes);
  const std::weak_ptr<AlignedBuffer> watched = owner;
  ops::WeightBuffer borrowed({owner->data(), owner->size()}, owner);
  EXPECT_EQ(borrowed.data(), owner->data());
  owner.reset();
  EXPECT_FALSE(watched.expired());
  borrowed = {};
  EXPECT_TRUE(watched.expired());
}

TEST(WeightBuffer, ConstantsShareBytesButKeepTheirTypeAndAlignment) {
  const ops::WeightStore store;
  const Tensor bytes = tensor_of(DType::u8, {4097}, std::vector(4097, 0.0));
  const Tensor odd = ops::shared_constant(bytes.slice(0, 1, 4097));
  const Tensor floats = ops::shared_constant(tensor_of(DType::f32, {1024}, std::vector(1024, 0.0)));
  const Tensor shorts =
      ops::shared_constant(tensor_of(DType::s16, {2, 1024}, std::vector(2048, 0.0)));
  EXPECT_NE(floats.raw_data(), odd.raw_data());
  EXPECT_EQ(shorts.raw_data(), floats.raw_data());
  EXPECT_EQ(shorts.dtype(), DType::s16);
  EXPECT_EQ(shorts.shape(), (Shape{2, 1024}));
}

TEST(PackingMemo, RemembersByViewAndRecipeAndOnlyForItsConstants) {
  Random random(1);
  const Tensor constant = random_tensor(random, DType::u4, {8, 8});
  int calls = 0;
  const auto number = [&](const Tensor& view, const char* recipe = "a") {
    return ops::memoized({view}, recipe, [&] { return std::vector{++calls}; }).front();
  };
  EXPECT_EQ(number(constant), 1);

  ops::PackingMemo memo;
  memo.add_constant(constant);
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_EQ(number(constant), 2);
    EXPECT_EQ(number(constant, "b"), 3);
    EXPECT_EQ(number(constant.permute({1, 0})), 4);
    EXPECT_EQ(number(constant.slice(1, 0, 4)), 5);
    EXPECT_EQ(number(ops::memoized({constant}, "copy", [&] { return constant.clone(); })), 6);
  }
  EXPECT_EQ(number(constant.slice(1, 1, 5)), 7);  // It starts in the same byte as view 5.
  const Tensor other = constant.clone();
  EXPECT_EQ(number(other), 8);
  EXPECT_EQ(number(other), 9);
}

}  // namespace
}  // namespace lowbit::test
