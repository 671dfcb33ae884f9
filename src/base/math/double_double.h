// Numbers of about 100 bits, each held as the sum of two doubles. A function carries its
// intermediate values in them, so that only its last rounding counts. The compiler also uses them
// to sum the series that fill the functions' tables.
//
// Nothing here uses `fma`, which is a slow call on a CPU that lacks it. Values must be finite, and
// below 2^996 if they are multiplied.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>

namespace lowbit::math {

struct DoubleDouble {
  double high;  ///< After any operation below, the value rounded to a double.
  double low = 0;
};

constexpr DoubleDouble kLn2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
constexpr DoubleDouble kHalfPi = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54};
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Below this, x^3 is too small to change the last bit of x.
constexpr double kNegligibleCube = 0x1p-27;

/// The nearest multiple of `step`, which is a power of two above |x| / 2^51.
constexpr double round_to_multiple(double x, double step) {
  const double rounder = 0x1.8p52 * step;
  return x + rounder - rounder;
}

constexpr DoubleDouble exact_sum(double a, double b) {
  const double sum = a + b;
  const double share_of_b = sum - a;
  return {sum, (a - (sum - share_of_b)) + (b - share_of_b)};
}

/// The same in fewer steps, if `large` is zero or at least as large as `small`.
constexpr DoubleDouble ordered_sum(double large, double small) {
  const double sum = large + small;
  return {sum, small - (sum - large)};
}

/// Two parts of 26 bits, so that the product of any two such parts is exact.
constexpr DoubleDouble split(double x) {
  const double spread = x * (0x1p27 + 1);
  const double high = spread - (spread - x);
  return {high, x - high};
}

constexpr DoubleDouble exact_product(double a, double b) {
  const double product = a * b;
  const DoubleDouble x = split(a);
  const DoubleDouble y = split(b);
  return {product, x.high * y.high - product + x.high * y.low + x.low * y.high + x.low * y.low};
}

constexpr DoubleDouble operator-(DoubleDouble a) { return {-a.high, -a.low}; }

constexpr DoubleDouble operator+(DoubleDouble a, DoubleDouble b) {
  const DoubleDouble sum = exact_sum(a.high, b.high);
  return ordered_sum(sum.high, sum.low + (a.low + b.low));
}

constexpr DoubleDouble operator-(DoubleDouble a, DoubleDouble b) { return a + -b; }

constexpr DoubleDouble operator*(DoubleDouble a, DoubleDouble b) {
  const DoubleDouble product = exact_product(a.high, b.high);
  return ordered_sum(product.high, product.low + (a.high * b.low + a.low * b.high));
}

constexpr DoubleDouble operator/(DoubleDouble a, DoubleDouble b) {
  const double quotient = a.high / b.high;
  const DoubleDouble product = exact_product(quotient, b.high);
  const double rest = a.high - product.high - product.low + (a.low - quotient * b.low);
  return ordered_sum(quotient, rest / b.high);
}

constexpr DoubleDouble kOne = {1};

inline DoubleDouble square_root(DoubleDouble a) {
  if (a.high == 0) return a;
  const double root = std::sqrt(a.high);
  const DoubleDouble square = exact_product(root, root);
  return ordered_sum(root, (a.high - square.high - square.low + a.low) / (2 * root));
}

/// The coefficients are listed from the highest power down. Even and odd powers are summed apart,
/// so that the CPU can work on both at once.
template <size_t Count>
constexpr double polynomial(double x, const double (&coefficients)[Count]) {
  const double square = x * x;
  double sums[2] = {coefficients[0], coefficients[1]};
#pragma GCC unroll 32
  for (size_t i = 2; i < Count; ++i) sums[i % 2] = sums[i % 2] * square + coefficients[i];
  return sums[Count % 2] * x + sums[1 - Count % 2];
}

}  // namespace lowbit::math
