#include "tensor/minifloat.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace lowbit {
namespace {

struct MinifloatFormat {
  int mantissa_bits;
  int bias;
  int sign;      // The bit.
  int largest;   // The code of the largest finite value.
  int overflow;  // The code of an infinity, or else of `nan`.
  int nan;       // Where it is `sign`, it takes the place of the negative zero.

  bool has_negative_zero() const { return nan != sign; }
};

constexpr MinifloatFormat minifloat_format(DType type) {
  if (type == DType::f8e4m3fn) return {3, 7, 0x80, 0x7E, 0x7F, 0x7F};
  if (type == DType::f8e4m3fnuz) return {3, 8, 0x80, 0x7F, 0x80, 0x80};
  if (type == DType::f8e5m2) return {2, 15, 0x80, 0x7B, 0x7C, 0x7E};
  if (type == DType::f8e5m2fnuz) return {2, 16, 0x80, 0x7F, 0x80, 0x80};
  return {1, 1, 0x8, 0x7, 0x7, 0};
}

constexpr int kPowerBias = 127;
constexpr int kPowerNan = 0xFF;

float decoded(DType type, int code) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (type == DType::f8e8m0) return code == kPowerNan ? kNan : std::ldexp(1.0F, code - kPowerBias);
  const MinifloatFormat format = minifloat_format(type);
  if (code == format.sign && !format.has_negative_zero()) return kNan;
  const int magnitude = code & (format.sign - 1);
  // Subnormals have the spacing of the lowest binade.
  const int binade = std::max(magnitude >> format.mantissa_bits, 1);
  const int steps = magnitude - ((binade - 1) << format.mantissa_bits);
  float value = std::ldexp(static_cast<float>(steps), binade - format.bias - format.mantissa_bits);
  if (magnitude > format.largest) {
    value = magnitude == format.overflow && format.overflow != format.nan ? HUGE_VALF : kNan;
  }
  return std::copysign(value, (code & format.sign) != 0 ? -1.0F : 1.0F);
}

constexpr int kDoubleMantissaBits = 52;
constexpr uint64_t kDoubleOne = uint64_t{1} << kDoubleMantissaBits;

// A finite magnitude is `(kDoubleOne + fraction) * 2^(exponent - 52)`, unless it is far too small
// for any of these types.
struct DoubleParts {
  explicit DoubleParts(double value)
      : exponent(static_cast<int>(std::bit_cast<uint64_t>(value) / kDoubleOne & 0x7FF) - 1023),
        fraction(std::bit_cast<uint64_t>(value) % kDoubleOne) {}

  int exponent;
  uint64_t fraction;
};

int to_power_of_two(double value, MinifloatRounding rounding) {
  using enum MinifloatRounding::Direction;
  if (std::isnan(value)) return kPowerNan;
  const auto [exponent, fraction] = DoubleParts(value);
  const bool rounds_up = rounding.direction == nearest ? fraction >= kDoubleOne / 2
                                                       : rounding.direction == up && fraction > 0;
  const int code = exponent + (rounds_up ? 1 : 0) + kPowerBias;
  const int clamped = std::clamp(code, 0, kPowerNan - 1);
  return rounding.saturates || code == clamped ? clamped : kPowerNan;
}

int to_signed_minifloat(const MinifloatFormat& format, double value, bool saturates) {
  // The sign of a NaN differs between CPUs, and would show in a type that has no NaN.
  if (std::isnan(value)) return format.nan;
  const int sign = std::signbit(value) ? format.sign : 0;
  const auto [exponent, fraction] = DoubleParts(value);
  const int binade = std::max(exponent + format.bias, 1);
  const int shift =
      std::min(kDoubleMantissaBits - format.mantissa_bits + (binade - exponent - format.bias), 60);
  const uint64_t significand = kDoubleOne + fraction;
  const uint64_t below_half = (uint64_t{1} << (shift - 1)) - 1;
  const uint64_t steps = (significand + below_half + (significand >> shift & 1)) >> shift;
  const int magnitude = ((binade - 1) << format.mantissa_bits) + static_cast<int>(steps);
  if (magnitude > format.largest) return (saturates ? format.largest : format.overflow) | sign;
  return magnitude == 0 && !format.has_negative_zero() ? 0 : magnitude | sign;
}

}  // namespace

float from_minifloat(DType type, uint8_t code) {
  static constexpr auto kFirst = static_cast<size_t>(DType::f8e4m3fn);
  static const auto values = [] {
    std::array<std::array<float, 256>, static_cast<size_t>(DType::f4e2m1) + 1 - kFirst> all{};
    for (size_t row = 0; row < all.size(); ++row) {
      for (size_t each = 0; each < all[row].size(); ++each) {
        all[row][each] = decoded(static_cast<DType>(kFirst + row), static_cast<int>(each));
      }
    }
    return all;
  }();
  return values[static_cast<size_t>(type) - kFirst][code];
}

uint8_t to_minifloat(DType type, double value, MinifloatRounding rounding) {
  return static_cast<uint8_t>(
      type == DType::f8e8m0
          ? to_power_of_two(value, rounding)
          : to_signed_minifloat(minifloat_format(type), value, rounding.saturates));
}

}  // namespace lowbit
