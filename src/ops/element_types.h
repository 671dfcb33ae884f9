// Checks of the element types that kernels take, and dispatch over the types of fallback loops.
#pragma once

#include <cstdint>

#include "base/error.h"
#include "ops/encoding.h"
#include "tensor/dtype.h"

namespace lowbit::ops {

/// Whether kernels can load and store this float type.
constexpr bool is_vector_float(DType type) { return type == DType::f32 || type == DType::f16; }

/// Throws unless a `kernels::ByComputeType` has an entry for `type`.
inline void check_compute_type(DType type) {
  if (type == DType::f32 || is_8_bit(type)) return;
  fail(ErrorCode::unsupported, "the element type is ", type, ", but must be f32, u8 or s8");
}

/// Throws unless both are valid, and either of one float type or 8-bit.
inline void check_like_encodings(const Encoding& input, const Encoding& output) {
  require(is_8_bit(input.type) ? is_8_bit(output.type) : output.type == input.type, "the input is ",
          input.type, ", so the output cannot be ", output.type);
  check_encoding(input, "the input");
  check_encoding(output, "the output");
}

/// Returns `body(T{})` for the C++ type of f64 or of an integer type of 8 to 64 bits. Throws for
/// any other.
template <typename Body>
auto with_fallback_type(DType type, const Body& body) {
  switch (type) {
    case DType::f64:
      return body(double{});
    case DType::u8:
      return body(uint8_t{});
    case DType::s8:
      return body(int8_t{});
    case DType::u16:
      return body(uint16_t{});
    case DType::s16:
      return body(int16_t{});
    case DType::u32:
      return body(uint32_t{});
    case DType::s32:
      return body(int32_t{});
    case DType::u64:
      return body(uint64_t{});
    case DType::s64:
      return body(int64_t{});
    default:
      fail(ErrorCode::unsupported, "there is no arithmetic on ", type, " elements");
  }
}

}  // namespace lowbit::ops
