// Functions of two floats or 64-bit integers, defined for all of them. Integers wrap around.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/math/functions.h"

namespace lowbit::ops {

/// Integer arithmetic is done without a sign, where overflow wraps around.
template <typename T>
auto wrapping(T value) {
  return static_cast<std::conditional_t<std::is_integral_v<T>, uint64_t, T>>(value);
}

template <typename T>
bool is_negative(T value) {
  if constexpr (std::is_signed_v<T>) return value < 0;
  return false;
}

template <typename T>
T sum(T a, T b) {
  return static_cast<T>(wrapping(a) + wrapping(b));
}

template <typename T>
T product(T a, T b) {
  return static_cast<T>(wrapping(a) * wrapping(b));
}

/// NaN if either is; -0 is below +0.
template <typename T>
T least(T a, T b) {
  return a < b || std::isnan(a) || (a == b && std::signbit(a)) ? a : b;
}

template <typename T>
T greatest(T a, T b) {
  return a > b || std::isnan(a) || (a == b && !std::signbit(a)) ? a : b;
}

/// A negative power of an integer is truncated, and is 0 for 0.
template <typename T>
T raised(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return math::pow(base, exponent);
  } else {
    if (is_negative(exponent) && base != 1 && base != static_cast<T>(-1)) return 0;
    T result = 1;
    for (uint64_t bits = wrapping(exponent); bits != 0; bits >>= 1, base = product(base, base)) {
      if ((bits & 1) != 0) result = product(result, base);
    }
    return result;
  }
}

/// An integer `b` is not zero.
template <typename T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;  // The least `a` would trap.
  }
}

template <typename T>
T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if (rest == 0) return static_cast<T>(std::copysign(0.0, static_cast<double>(b)));
  return is_negative(rest) == is_negative(b) ? rest : rest + b;
}

/// A negative count shifts everything out, as a large one does.
template <typename T>
T shifted_left(T value, T count) {
  return wrapping(count) < 64 ? static_cast<T>(wrapping(value) << count) : 0;
}

template <typename T>
T shifted_right(T value, T count) {
  return wrapping(count) < 64 ? value >> count : value >> 63 >> 1;
}

}  // namespace lowbit::ops
