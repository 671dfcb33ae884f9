// x^y is e^(y log(x)). The product can reach 745, so the logarithm needs ten bits more than the
// result. It has more than that, and so a power that a double can hold, such as 10^15, is exact.
#include "base/math/exponential.h"
#include "base/math/functions.h"
#include "base/math/logarithm.h"

namespace lowbit::math {
namespace {

/// For an x that is not negative, and a y that is not zero.
double power_of_magnitude(double x, double y) {
  if (x == 1) return 1;
  if (x == 0 || !std::isfinite(x)) return exp(y * log(x));
  if (y == 0.5) return std::sqrt(x);
  const DoubleDouble logarithm = precise_log(x);
  const double estimate = y * logarithm.high;
  if (!(std::abs(estimate) < kExpLimit)) return exp(estimate);
  return precise_exp(logarithm * DoubleDouble{y}).rounded();
}

}  // namespace

double pow(double x, double y) {
  if (y == 0) return 1;
  if (y == 2) return x * x;
  if (y == -1) return 1 / x;
  const double magnitude = power_of_magnitude(std::abs(x), y);
  if (!std::signbit(x)) return magnitude;
  if (std::floor(y) != y) return x == 0 || std::isinf(x) ? magnitude : kNan;
  const bool is_odd = 2 * std::floor(y / 2) != y;
  return is_odd ? -magnitude : magnitude;
}

}  // namespace lowbit::math
