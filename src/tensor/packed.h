// Single elements of the types that share a byte. `index` counts from the lowest bits of `data`,
// and may be negative.
#pragma once

#include <cstdint>

#include "tensor/dtype.h"

namespace lowbit {

/// The 8-bit type that holds the values of a packed type; any other type itself.
constexpr DType unpacked_type(DType type) {
  if (!is_sub_byte(type)) return type;
  if (type == DType::f4e2m1) return DType::f8e4m3fn;
  return type == DType::s4 || type == DType::s2 ? DType::s8 : DType::u8;
}

constexpr int packed_bits(DType type) { return type == DType::u2 || type == DType::s2 ? 2 : 4; }

/// An integer's value, or a float's bits.
inline int read_packed(const void* data, DType type, int64_t index) {
  const int bits = packed_bits(type);
  const int sign = unpacked_type(type) == DType::s8 ? 1 << (bits - 1) : 0;
  const int64_t bit = index * bits;
  const int field = (static_cast<const uint8_t*>(data)[bit >> 3] >> (bit & 7)) & ((1 << bits) - 1);
  return (field ^ sign) - sign;
}

/// Stores the low bits of `value`, and keeps the rest of the byte.
inline void write_packed(void* data, DType type, int64_t index, int value) {
  const int bits = packed_bits(type);
  const int64_t bit = index * bits;
  const int mask = ((1 << bits) - 1) << (bit & 7);
  uint8_t& byte = static_cast<uint8_t*>(data)[bit >> 3];
  byte = static_cast<uint8_t>((byte & ~mask) | (value << (bit & 7) & mask));
}

}  // namespace lowbit
