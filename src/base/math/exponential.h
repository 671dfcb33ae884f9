// The exponential before its last rounding, for the functions that are built on it.
#pragma once

#include "base/math/double_double.h"

namespace lowbit::math {

/// `fraction * 2^exponent`, which may lie outside the range of a double.
struct Scaled {
  DoubleDouble fraction;
  int exponent;

  /// Overflows to infinity, and underflows gradually.
  double rounded() const;
};

/// From here on, e^x is infinite and e^-x is zero, even after a multiplication by 2 or 1/2.
constexpr double kExpLimit = 750;

/// e^x to about 59 bits, for |x| up to `kExpLimit`.
Scaled precise_exp(DoubleDouble x);

/// e^x - 1 to about 59 bits, for |x| up to 600.
DoubleDouble precise_expm1(double x);

}  // namespace lowbit::math
