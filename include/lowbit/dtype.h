#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "lowbit/export.h"

namespace lowbit {

/// Element types. Those of 4 and 2 bits fill each byte from its lowest bits up.
enum class DType : uint8_t {
  f32,
  f16,
  f64,
  u8,
  s8,
  u16,
  s16,
  u32,
  s32,
  u64,
  s64,
  u4,
  s4,
  boolean,
  bf16,
  u2,
  s2,
  // Floats of 8 and 4 bits, named by the bits of their exponent and mantissa. They are storage
  // types, which models cast, quantize to and move.
  f8e4m3fn,
  f8e4m3fnuz,
  f8e5m2,
  f8e5m2fnuz,
  f8e8m0,
  f4e2m1
};

/// IEEE binary16, as a storage type: operators compute in f32 and round once.
struct Half {
  uint16_t bits;
};

/// The upper half of an f32. A storage type, like `Half`.
struct BFloat16 {
  uint16_t bits;
};

LOWBIT_API float to_float(Half value) noexcept;
LOWBIT_API float to_float(BFloat16 value) noexcept;
/// Rounds to the nearest binary16 value, ties to even.
LOWBIT_API Half to_half(float value) noexcept;
/// Rounds to the nearest bfloat16 value, ties to even.
LOWBIT_API BFloat16 to_bfloat16(float value) noexcept;

/// The enumerator's spelling, such as "f32" or "u8"; "bool" for `boolean`.
LOWBIT_API std::string_view name_of(DType type) noexcept;
LOWBIT_API size_t bit_width(DType type) noexcept;

/// The element type that matches a C++ type.
template <typename T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<U, Half>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return DType::bf16;
  } else if constexpr (std::is_same_v<U, double>) {
    return DType::f64;
  } else if constexpr (std::is_same_v<U, bool>) {
    return DType::boolean;
  } else {
    static_assert(std::is_integral_v<U>, "no DType matches this type");
    constexpr bool is_signed = std::is_signed_v<U>;
    switch (sizeof(U)) {
      case 1:
        return is_signed ? DType::s8 : DType::u8;
      case 2:
        return is_signed ? DType::s16 : DType::u16;
      case 4:
        return is_signed ? DType::s32 : DType::u32;
      default:
        return is_signed ? DType::s64 : DType::u64;
    }
  }
}

}  // namespace lowbit
