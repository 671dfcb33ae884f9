#include "tensor/dtype.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "support/harness.h"

namespace lowbit::test {
namespace {

/// The value of a positive binary16 pattern by its definition, with 65536 in place of infinity.
float magnitude_of(int bits) {
  const int exponent = bits >> 10;
  const int fraction = bits & 1023;
  return exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                       : std::ldexp(static_cast<float>(1024 + fraction), exponent - 25);
}

TEST(Half, EveryPatternConvertsExactlyAndBack) {
  for (int bits = 0; bits < 0x10000; ++bits) {
    const int magnitude = bits & 0x7FFF;
    const float value = to_float(Half{static_cast<uint16_t>(bits)});
    if (magnitude > 0x7C00) {
      ASSERT_TRUE(std::isnan(value) && std::isnan(to_float(to_half(value)))) << bits;
      continue;
    }
    ASSERT_EQ(std::abs(value), magnitude == 0x7C00 ? INFINITY : magnitude_of(magnitude)) << bits;
    ASSERT_EQ(std::signbit(value), bits != magnitude) << bits;
    ASSERT_EQ(to_half(value).bits, bits);
  }
}

TEST(Half, EveryTieGoesToEvenAndItsNeighboursToNearest) {
  for (int below = 0; below < 0x7C00; ++below) {
    const float tie = (magnitude_of(below) + magnitude_of(below + 1)) / 2;
    ASSERT_EQ(to_half(tie).bits, below + below % 2);
    ASSERT_EQ(to_half(-tie).bits, 0x8000 + below + below % 2);
    ASSERT_EQ(to_half(std::nextafter(tie, 0.0F)).bits, below);
    ASSERT_EQ(to_half(std::nextafter(tie, INFINITY)).bits, below + 1);
  }
  EXPECT_EQ(to_half(1e30F).bits, 0x7C00);
  EXPECT_EQ(to_half(-1e-45F).bits, 0x8000);
}

TEST(BFloat16, EveryPatternMakesTheTripAndEveryTieGoesToEven) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const float value = to_float(BFloat16{static_cast<uint16_t>(bits)});
    ASSERT_EQ(to_bfloat16(value).bits, bits);
    if (!std::isfinite(value)) continue;
    const uint32_t tie = bits << 16 | 0x8000;
    ASSERT_EQ(to_bfloat16(std::bit_cast<float>(tie - 1)).bits, bits);
    ASSERT_EQ(to_bfloat16(std::bit_cast<float>(tie)).bits, bits + bits % 2);
    ASSERT_EQ(to_bfloat16(std::bit_cast<float>(tie + 1)).bits, bits + 1);
  }
  EXPECT_EQ(to_float(BFloat16{0xC020}), -2.5F);
  EXPECT_TRUE(std::isnan(to_float(to_bfloat16(std::bit_cast<float>(0x7F800001U)))));
}

TEST(DType, MatchesTheTypesOfTheLanguage) {
  const auto check = []<typename T>(T /*value*/, std::string_view name) {
    EXPECT_EQ(name_of(dtype_of<const T>()), name);
    EXPECT_EQ(element_size(dtype_of<T>()), sizeof(T));
  };
  check(float{}, "f32");
  check(Half{}, "f16");
  check(double{}, "f64");
  check(bool{}, "bool");
  check(uint8_t{}, "u8");
  check(int8_t{}, "s8");
  check(uint16_t{}, "u16");
  check(int16_t{}, "s16");
  check(uint32_t{}, "u32");
  check(int32_t{}, "s32");
  check(uint64_t{}, "u64");
  check(int64_t{}, "s64");
}

TEST(DType, KnowsRangesAndStorage) {
  const auto range = [](DType type) { return Shape{range_of(type).min, range_of(type).max}; };
  EXPECT_EQ(range(DType::u4), (Shape{0, 15}));
  EXPECT_EQ(range(DType::s4), (Shape{-8, 7}));
  EXPECT_EQ(range(DType::u32), (Shape{0, UINT32_MAX}));
  EXPECT_EQ(range(DType::s32), (Shape{INT32_MIN, INT32_MAX}));
  EXPECT_EQ(storage_size(DType::s4, 5), 3U);
  expect_error([] { range_of(DType::f32); }, "f32 is not an integer type");
  expect_error([] { storage_size(DType::f32, INT64_MAX); }, "overflows");
}

}  // namespace
}  // namespace lowbit::test
