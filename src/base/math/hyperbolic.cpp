// The hyperbolic functions and their inverses, by their textbook formulas. Double-double arithmetic
// has enough bits to spare for what those cancel.
#include <cstdint>

#include "base/math/exponential.h"
#include "base/math/functions.h"
#include "base/math/logarithm.h"

namespace lowbit::math {
namespace {

/// From here on, e^-x is too small to change the last bit of e^x.
constexpr double kOneSidedLimit = 22;
/// From here on, the root of x^2 + 1 or x^2 - 1 is as good as x.
constexpr double kNegligibleOne = 0x1p30;

/// e^x / 2, which is finite for a little longer than e^x.
double half_exp(double x) {
  if (!(x < kExpLimit)) return exp(x);
  Scaled power = precise_exp({x});
  --power.exponent;
  return power.rounded();
}

/// log(x + sqrt(x^2 + offset)), for a positive x.
double log_of_root_sum(double x, double offset) {
  if (!std::isfinite(x)) return x;
  if (x >= kNegligibleOne) return (precise_log(x) + kLn2).high;
  const DoubleDouble root = square_root(exact_product(x, x) + DoubleDouble{offset});
  return precise_log(root + DoubleDouble{x}).high;
}

}  // namespace

double sinh(double x) {
  const double size = std::abs(x);
  if (size < kNegligibleCube) return x;
  if (!(size < kOneSidedLimit)) return std::copysign(half_exp(size), x);
  const DoubleDouble rise = precise_expm1(size);
  return std::copysign((rise + rise / (rise + kOne)).high / 2, x);
}

double cosh(double x) {
  const double size = std::abs(x);
  if (!(size < kOneSidedLimit)) return half_exp(size);
  const Scaled power = precise_exp({size});
  const auto scale = static_cast<double>(int64_t{1} << power.exponent);
  const double high = scale * power.fraction.high;
  const double inverse = 1 / high;
  return (high + (inverse + scale * power.fraction.low * (1 - inverse * inverse))) / 2;
}

double tanh(double x) {
  const double size = std::abs(x);
  if (!(size >= kNegligibleCube)) return x;
  if (size >= kOneSidedLimit) return std::copysign(1.0, x);
  const DoubleDouble rise = precise_expm1(2 * size);
  return std::copysign((rise / (rise + DoubleDouble{2})).high, x);
}

double asinh(double x) {
  const double size = std::abs(x);
  return size < kNegligibleCube ? x : std::copysign(log_of_root_sum(size, 1), x);
}

double acosh(double x) { return x < 1 ? kNan : log_of_root_sum(x, -1); }

double atanh(double x) {
  const double size = std::abs(x);
  if (size < kNegligibleCube) return x;
  if (!(size < 1)) return size == 1 ? x * kInfinity : kNan;
  return std::copysign(precise_log(ordered_sum(1, size) / ordered_sum(1, -size)).high / 2, x);
}

}  // namespace lowbit::math
