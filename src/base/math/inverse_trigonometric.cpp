// Each function is the angle of a point (x, y). The point is turned back by the nearest angle of a
// table, which leaves a slope small enough for Taylor's series of the arctangent.
#include <array>

#include "base/math/double_double.h"
#include "base/math/functions.h"

namespace lowbit::math {
namespace {

constexpr int kArcSteps = 128;

/// atan(j / kArcSteps), by Euler's series, which gains at least a bit with each term.
constexpr auto kAngles = [] {
  std::array<DoubleDouble, kArcSteps + 1> angles{};
  for (int j = 0; j <= kArcSteps; ++j) {
    const double slope = static_cast<double>(j) / kArcSteps;
    DoubleDouble term = DoubleDouble{slope} / DoubleDouble{1 + slope * slope};
    const DoubleDouble ratio = term * DoubleDouble{slope};
    for (int n = 2; term.high > 0x1p-70; n += 2) {
      angles[j] = angles[j] + term;
      term = term * ratio * DoubleDouble{n + 0.0} / DoubleDouble{n + 1.0};
    }
  }
  return angles;
}();

/// atan(slope) - slope, for a slope of at most 1/32.
double atan_excess(double slope) {
  const double square = slope * slope;
  return slope * square * polynomial(square, {-1.0 / 11, 1.0 / 9, -1.0 / 7, 1.0 / 5, -1.0 / 3});
}

/// For y from 0 to x.
DoubleDouble shallow_angle(DoubleDouble x, DoubleDouble y) {
  const double ratio = y.high / x.high;
  if (ratio < 1.0 / 32) {
    const DoubleDouble slope = y / x;
    return ordered_sum(slope.high, slope.low + atan_excess(slope.high));
  }
  // What remains is at most a seventh of the angle, so its own last bit hardly counts.
  const double nearest = round_to_multiple(ratio, 1.0 / kArcSteps);
  const DoubleDouble parts = split(x.high);
  const double rise = (y.high - nearest * parts.high) + (y.low - nearest * (parts.low + x.low));
  const double slope = rise / (x.high + nearest * y.high);
  const DoubleDouble known = kAngles[static_cast<int>(nearest * kArcSteps)];
  return ordered_sum(known.high, slope + (known.low + atan_excess(slope)));
}

/// Neither x nor y is negative.
DoubleDouble angle(DoubleDouble x, DoubleDouble y) {
  return y.high <= x.high ? shallow_angle(x, y) : kHalfPi - shallow_angle(y, x);
}

/// The other coordinate of a point on the unit circle.
DoubleDouble other_leg(double x) { return square_root(kOne - exact_product(x, x)); }

}  // namespace

double asin(double x) {
  const double size = std::abs(x);
  if (size < kNegligibleCube) return x;
  return size <= 1 ? std::copysign(angle(other_leg(x), {size}).high, x) : kNan;
}

double acos(double x) {
  const double size = std::abs(x);
  if (!(size <= 1)) return kNan;
  const DoubleDouble acute = angle({size}, other_leg(x));
  return (x < 0 ? kHalfPi + kHalfPi - acute : acute).high;
}

double atan(double x) {
  const double size = std::abs(x);
  if (!(size >= kNegligibleCube)) return x;
  return std::copysign((size < 0x1p60 ? angle(kOne, {size}) : kHalfPi).high, x);
}

}  // namespace lowbit::math
