// With x = (64 k + j) ln(2) / 64 + r, e^x is 2^k 2^(j / 64) e^r. The middle factor comes from a
// table, and r is so small that a few terms of Taylor's series give the last.
#include "base/math/exponential.h"

#include <array>
#include <bit>
#include <cstdint>

#include "base/math/functions.h"

namespace lowbit::math {
namespace {

constexpr int kStepBits = 6;
constexpr int kSteps = 1 << kStepBits;

constexpr auto kPowersOfTwo = [] {
  std::array<DoubleDouble, kSteps> powers{};
  for (int j = 0; j < kSteps; ++j) {
    const DoubleDouble x = kLn2 * DoubleDouble{static_cast<double>(j) / kSteps};
    DoubleDouble sum = kOne;
    for (int n = 24; n > 0; --n) sum = kOne + sum * x / DoubleDouble{static_cast<double>(n)};
    powers[j] = sum;
  }
  return powers;
}();

/// For `exponent` from -1022 to 1023.
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

/// e^x as `2^exponent * power * (1 + linear + curve)`.
struct Factors {
  int exponent;
  DoubleDouble power;
  double linear;
  double curve;
};

inline Factors factors_of_exp(DoubleDouble x) {
  // The high part is short enough for its product with `steps` to be exact.
  constexpr double kHigh = round_to_multiple(kLn2.high, 0x1p-35);
  constexpr double kLow = kLn2.high - kHigh + kLn2.low;
  const double steps = round_to_multiple(x.high * (kSteps / kLn2.high), 1);
  const double high = x.high - steps * (kHigh / kSteps);
  const double low = x.low - steps * (kLow / kSteps);
  const double r = high + low;
  const int index = static_cast<int>(steps);
  return {index >> kStepBits, kPowersOfTwo[index & (kSteps - 1)], high,
          low + r * r * polynomial(r, {1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2})};
}

}  // namespace

double Scaled::rounded() const {
  const int half = exponent >> 1;
  return fraction.high * power_of_two(half) * power_of_two(exponent - half);
}

Scaled precise_exp(DoubleDouble x) {
  const auto [exponent, power, linear, curve] = factors_of_exp(x);
  return {ordered_sum(power.high, power.low + power.high * (linear + curve)), exponent};
}

DoubleDouble precise_expm1(double x) {
  const auto [exponent, power, linear, curve] = factors_of_exp({x});
  const double scale = power_of_two(exponent);
  const double high = scale * power.high;
  const double rest = high * curve + scale * power.low * (1 + linear);
  return exact_sum(high, -1) + exact_product(high, linear) + DoubleDouble{rest};
}

double exp(double x) {
  if (std::abs(x) < kExpLimit) return precise_exp({x}).rounded();
  return x < 0 ? 0 : x * kInfinity;
}

double expm1(double x) {
  if (x == 0) return x;
  return std::abs(x) < 50 ? precise_expm1(x).high : exp(x) - 1;
}

}  // namespace lowbit::math
