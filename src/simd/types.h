// Vector types of the back end being compiled, as compiler vectors: arithmetic, bitwise operators,
// comparisons, `mask ? a : b` and `v[lane]` work on them directly. Include simd/vector.h instead.
#pragma once

#include <cstddef>
#include <cstdint>

#define LOWBIT_INLINE __attribute__((always_inline)) inline
#define LOWBIT_UNROLL _Pragma("GCC unroll 32")

namespace lowbit::simd {
namespace {

constexpr size_t kBytes = LOWBIT_VECTOR_BYTES;
/// The 32-bit lanes of a vector.
constexpr size_t kLanes = kBytes / 4;

using F32 = float __attribute__((vector_size(kBytes)));
using F64 = double __attribute__((vector_size(kBytes)));
using I32 = int32_t __attribute__((vector_size(kBytes)));
using U32 = uint32_t __attribute__((vector_size(kBytes)));
using I16 = int16_t __attribute__((vector_size(kBytes)));
using U16 = uint16_t __attribute__((vector_size(kBytes)));
using S8 = int8_t __attribute__((vector_size(kBytes)));
using U8 = uint8_t __attribute__((vector_size(kBytes)));

/// The same bits as another type.
template <typename To, typename From>
LOWBIT_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

/// Reads a vector or a scalar from memory of any alignment.
template <typename V>
LOWBIT_INLINE V load(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof(V));
  return value;
}

template <typename V>
LOWBIT_INLINE void store(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof(V));
}

// Subtracting zero broadcasts, and unlike adding it keeps -0.
LOWBIT_INLINE F32 splat(float value) { return value - F32{}; }
LOWBIT_INLINE I32 splat(int32_t value) { return value - I32{}; }
LOWBIT_INLINE I16 splat(int16_t value) { return value - I16{}; }
LOWBIT_INLINE U8 splat(uint8_t value) { return value - U8{}; }

/// Integer addition modulo 2^32.
LOWBIT_INLINE I32 wrapping_add(I32 a, I32 b) { return as<I32>(as<U32>(a) + as<U32>(b)); }

}  // namespace
}  // namespace lowbit::simd
