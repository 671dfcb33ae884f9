// The logarithm before its last rounding, for the functions that are built on it.
#pragma once

#include "base/math/double_double.h"

namespace lowbit::math {

/// log(x) to about 67 bits, for a positive and finite x.
DoubleDouble precise_log(double x);

/// The same with a further error of up to 2^-105, which matters only next to x = 1.
inline DoubleDouble precise_log(DoubleDouble x) {
  return precise_log(x.high) + DoubleDouble{x.low / x.high};
}

}  // namespace lowbit::math
