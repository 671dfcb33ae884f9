// Size arithmetic. Sizes that come from a model or a caller go through the checked forms.
#pragma once

#include <type_traits>

#include "base/error.h"

namespace lowbit {

template <typename T>
T checked_add(T a, std::type_identity_t<T> b) {
  T sum;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail(ErrorCode::limit_exceeded, "a size overflows: ", a, " + ", b);
  }
  return sum;
}

template <typename T>
T checked_mul(T a, std::type_identity_t<T> b) {
  T product;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail(ErrorCode::limit_exceeded, "a size overflows: ", a, " x ", b);
  }
  return product;
}

/// For `value >= 0` and `divisor > 0`.
template <typename T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

template <typename T>
T round_up(T value, std::type_identity_t<T> multiple) {
  return checked_mul(ceil_div(value, multiple), multiple);
}

/// The size of the fewest nearly equal parts, none above `most` (or 1), that `total` splits into.
template <typename T>
constexpr T even_part(T total, std::type_identity_t<T> most) {
  return total == 0 ? 1 : ceil_div(total, ceil_div(total, most > 0 ? most : 1));
}

}  // namespace lowbit
