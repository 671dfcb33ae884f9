// Facts about element types, for the library's own use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "lowbit/dtype.h"

namespace lowbit {

constexpr bool is_float(DType type) {
  return type == DType::f32 || type == DType::f16 || type == DType::f64 || type == DType::bf16;
}

/// A float of 8 or 4 bits; see tensor/minifloat.h. `is_float`, `is_8_bit` and `is_4_bit` are false
/// for these, since nothing computes in them.
constexpr bool is_minifloat(DType type) { return type >= DType::f8e4m3fn && type <= DType::f4e2m1; }

constexpr bool is_8_bit(DType type) { return type == DType::u8 || type == DType::s8; }

constexpr bool is_4_bit(DType type) { return type == DType::u4 || type == DType::s4; }

/// Whether elements are packed, several to a byte.
constexpr bool is_sub_byte(DType type) {
  return is_4_bit(type) || type == DType::u2 || type == DType::s2 || type == DType::f4e2m1;
}

/// The bytes of one element of a type that is not packed.
inline size_t element_size(DType type) { return bit_width(type) / 8; }

/// The bytes of `count` elements stored without gaps. Throws on overflow.
size_t storage_size(DType type, int64_t count);

struct IntegerRange {
  int64_t min;
  int64_t max;
};

/// The values of an integer type of at most 32 bits. Throws for other types.
IntegerRange range_of(DType type);

void append_text(std::string& out, DType type);

}  // namespace lowbit
