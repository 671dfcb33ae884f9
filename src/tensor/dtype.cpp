#include "tensor/dtype.h"

#include <array>
#include <bit>

#include "base/arithmetic.h"

namespace lowbit {
namespace {

struct TypeFacts {
  std::string_view name;
  size_t bits;
  bool is_signed;
};

// In the order of the enumerators.
constexpr std::array<TypeFacts, 23> kTypes = {
    {{"f32", 32, true},       {"f16", 16, true},     {"f64", 64, true},       {"u8", 8, false},
     {"s8", 8, true},         {"u16", 16, false},    {"s16", 16, true},       {"u32", 32, false},
     {"s32", 32, true},       {"u64", 64, false},    {"s64", 64, true},       {"u4", 4, false},
     {"s4", 4, true},         {"bool", 8, false},    {"bf16", 16, true},      {"u2", 2, false},
     {"s2", 2, true},         {"f8e4m3fn", 8, true}, {"f8e4m3fnuz", 8, true}, {"f8e5m2", 8, true},
     {"f8e5m2fnuz", 8, true}, {"f8e8m0", 8, false},  {"f4e2m1", 4, true}}};

const TypeFacts& facts(DType type) { return kTypes[static_cast<size_t>(type)]; }

uint32_t shift_right_to_even(uint32_t value, uint32_t shift) {
  return (value + (1U << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
}

}  // namespace

std::string_view name_of(DType type) noexcept { return facts(type).name; }

size_t bit_width(DType type) noexcept { return facts(type).bits; }

size_t storage_size(DType type, int64_t count) {
  const auto elements = static_cast<size_t>(count);
  return is_sub_byte(type) ? ceil_div(elements, 8 / bit_width(type))
                           : checked_mul(elements, element_size(type));
}

IntegerRange range_of(DType type) {
  require(!is_float(type) && !is_minifloat(type) && type != DType::boolean && bit_width(type) <= 32,
          type, " is not an integer type of at most 32 bits");
  const int64_t values = int64_t{1} << bit_width(type);
  const int64_t min = facts(type).is_signed ? -values / 2 : 0;
  return {min, min + values - 1};
}

void append_text(std::string& out, DType type) { out += name_of(type); }

// The conversions are free of rounding arithmetic, so the floating-point mode does not matter.
float to_float(Half value) noexcept {
  const uint32_t sign = (value.bits & 0x8000U) << 16;
  const uint32_t magnitude = value.bits & 0x7FFFU;
  uint32_t bits = (magnitude << 13) + (112U << 23);
  if (magnitude >= 0x7C00) bits |= 0x7F800000;
  if (magnitude < 0x0400) bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(sign | bits);
}

Half to_half(float value) noexcept {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  const uint32_t exponent = magnitude >> 23;
  uint32_t half = 0;
  if (magnitude > 0x7F800000) {
    const uint32_t payload =
        (magnitude >> 13) & 0x3FF;  // Kept, so that every f16 survives a round trip.
    half = 0x7C00 | (payload != 0 ? payload : 0x200);
  } else if (exponent >= 143) {
    half = 0x7C00;
  } else if (exponent >= 113) {
    half = shift_right_to_even(magnitude - (112U << 23), 13);
  } else if (exponent >= 102) {
    half = shift_right_to_even((magnitude & 0x7FFFFFU) | 0x800000U, 126 - exponent);
  }
  return {static_cast<uint16_t>(((bits >> 16) & 0x8000U) | half)};
}

float to_float(BFloat16 value) noexcept { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

BFloat16 to_bfloat16(float value) noexcept {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) <= 0x7F800000)
    return {static_cast<uint16_t>(shift_right_to_even(bits, 16))};
  const bool keeps_payload = (bits & 0x7F0000) != 0;
  return {static_cast<uint16_t>(bits >> 16 | (keeps_payload ? 0 : 0x40))};
}

}  // namespace lowbit
