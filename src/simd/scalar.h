// The portable back end: lane loops with no intrinsics. It is also the definition of the
// primitives, which every other back end must reproduce bit for bit.
#pragma once

#define LOWBIT_VECTOR_BYTES 16
#include "lowbit/dtype.h"
#include "simd/types.h"

// Unrolled, this back end would be as large as two others.
#undef LOWBIT_UNROLL
#define LOWBIT_UNROLL

namespace lowbit::simd {
namespace {

constexpr size_t kRegisters = 16;
/// Whether a dot product of bytes is one instruction, and so needs no registers of its own.
constexpr bool kHasDotInstruction = false;
/// Whether `dot_quick` exists; see simd/x86/pair_dot.h.
#define LOWBIT_HAS_QUICK_DOT 0

// Long lane loops are not inlined, or this would be by far the largest back end.
#define LOWBIT_OUTLINE __attribute__((noinline)) inline

/// The first `count <= kBytes` bytes, and zeros after them. Reads nothing else.
LOWBIT_INLINE U8 load_bytes(const void* from, size_t count) {
  U8 bytes{};
  __builtin_memcpy(&bytes, from, count);
  return bytes;
}

LOWBIT_INLINE void store_bytes(void* to, U8 bytes, size_t count) {
  __builtin_memcpy(to, &bytes, count);
}

/// `a * b + c`, rounded once.
LOWBIT_OUTLINE F32 fma(F32 a, F32 b, F32 c) {
  for (size_t i = 0; i < kLanes; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}

/// Both give `b` if either is NaN, or if both are zeros.
LOWBIT_INLINE F32 min(F32 a, F32 b) { return a < b ? a : b; }
LOWBIT_INLINE F32 max(F32 a, F32 b) { return a > b ? a : b; }

/// Rounds to nearest, ties to even. NaN and values out of range give INT32_MIN.
LOWBIT_OUTLINE I32 round_to_int(F32 value) {
  I32 result{};
  for (size_t i = 0; i < kLanes; ++i) {
    const bool fits = __builtin_fabsf(value[i]) < 0x1p31F;
    result[i] = fits ? static_cast<int32_t>(__builtin_rintf(value[i])) : INT32_MIN;
  }
  return result;
}

/// The first `kLanes` bytes, each in a lane of its own.
LOWBIT_INLINE I32 widen_low(U8 bytes) { return I32{bytes[0], bytes[1], bytes[2], bytes[3]}; }
LOWBIT_INLINE I32 widen_low(S8 bytes) { return I32{bytes[0], bytes[1], bytes[2], bytes[3]}; }

/// The first `kLanes` binary16 values as floats, and back.
LOWBIT_OUTLINE F32 from_halves(U16 halves) {
  F32 result{};
  for (size_t i = 0; i < kLanes; ++i) result[i] = lowbit::to_float(Half{halves[i]});
  return result;
}

LOWBIT_OUTLINE U16 to_halves(F32 value) {
  U16 halves{};
  for (size_t i = 0; i < kLanes; ++i) halves[i] = to_half(value[i]).bits;
  return halves;
}

/// Reads `kLanes` binary16 or bfloat16 values as floats.
LOWBIT_INLINE F32 load_f16(const void* from) {
  return from_halves(as<U16>(load_bytes(from, 2 * kLanes)));
}
LOWBIT_INLINE F32 load_bf16(const void* from) {
  const U16 shorts = as<U16>(load_bytes(from, 2 * kLanes));
  return as<F32>(U32{shorts[0], shorts[1], shorts[2], shorts[3]} << 16);
}

/// Each half of the lanes as doubles, and both halves rounded back.
LOWBIT_INLINE F64 low_doubles(F32 value) { return F64{value[0], value[1]}; }
LOWBIT_INLINE F64 high_doubles(F32 value) { return F64{value[2], value[3]}; }
LOWBIT_INLINE F32 from_doubles(F64 low, F64 high) {
  return F32{static_cast<float>(low[0]), static_cast<float>(low[1]), static_cast<float>(high[0]),
             static_cast<float>(high[1])};
}

/// `clamp(lane + offset, 0, 255)` for the lanes of four vectors, in order. All lanes of `offset`
/// hold one value from 0 to 255.
LOWBIT_OUTLINE U8 narrow(I32 a, I32 b, I32 c, I32 d, I16 offset) {
  const I32 parts[] = {a, b, c, d};
  U8 bytes{};
  for (size_t i = 0; i < kBytes; ++i) {
    const int64_t value = int64_t{parts[i / kLanes][i % kLanes]} + offset[0];
    bytes[i] = static_cast<uint8_t>(value < 0 ? 0 : value > 255 ? 255 : value);
  }
  return bytes;
}

/// Lane `i` is `values[indices[i]]`, for indices below `kLanes`.
LOWBIT_INLINE I32 permute_lanes(I32 values, I32 indices) {
  return I32{values[indices[0]], values[indices[1]], values[indices[2]], values[indices[3]]};
}

// A block is 16 bytes of a vector. The next four move whole blocks, or work within each.

/// Reads block `i` from `address(i)`.
template <typename Address>
LOWBIT_INLINE U8 load_blocks(const Address& address) {
  return load<U8>(address(0));
}

/// Writes block `i` to `address(i)`.
template <typename Address>
LOWBIT_INLINE void store_blocks(const Address& address, U8 bytes) {
  store(address(0), bytes);
}

/// Each byte is the one of its block that `indices` names, from 0 to 15; 0x80 gives zero.
LOWBIT_OUTLINE U8 shuffle_in_blocks(U8 bytes, U8 indices) {
  U8 result{};
  for (size_t i = 0; i < kBytes; ++i) result[i] = indices[i] < kBytes ? bytes[indices[i]] : 0;
  return result;
}

/// Alternates the `Size`-byte elements of `a` and `b` from the low or high half of each block.
template <size_t Size, bool High>
LOWBIT_INLINE U8 zip_in_blocks(U8 a, U8 b) {
  U8 result{};
  LOWBIT_UNROLL
  for (size_t i = 0; i < kBytes; ++i) {
    const size_t source = (High ? 8 : 0) + i / (2 * Size) * Size + i % Size;
    result[i] = i / Size % 2 == 0 ? a[source] : b[source];
  }
  return result;
}

/// Whether any lane of a comparison's result is set.
LOWBIT_INLINE bool any(I32 mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) != 0; }

/// Adds to each lane, modulo 2^32, the two products of its halves in `a` and `b`.
LOWBIT_INLINE I32 dot(I32 sums, I16 a, I16 b) {
  const auto low = [](I16 pairs) { return as<I32>(as<U32>(pairs) << 16) >> 16; };
  const auto high = [](I16 pairs) { return as<I32>(pairs) >> 16; };
  return wrapping_add(sums, wrapping_add(low(a) * low(b), high(a) * high(b)));
}

/// Adds to each lane, exactly and modulo 2^32, the four products of its bytes in `a` and `b`.
LOWBIT_INLINE I32 dot(I32 sums, U8 a, S8 b) {
  // One product fits 16 bits, so even and odd bytes are multiplied in place and then widened.
  const I16 even = as<I16>(as<U16>(a) & 0xFF) * (as<I16>(as<U16>(b) << 8) >> 8);
  const I16 odd = as<I16>(as<U16>(a) >> 8) * (as<I16>(b) >> 8);
  const auto add_pairs = [](I16 pairs) {
    return (as<I32>(as<U32>(pairs) << 16) >> 16) + (as<I32>(pairs) >> 16);
  };
  return wrapping_add(sums, add_pairs(even) + add_pairs(odd));
}

}  // namespace
}  // namespace lowbit::simd
