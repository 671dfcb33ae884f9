// The vector layer of the back end being compiled: its primitives (defined in simd/scalar.h) and
// what is written once on top of them.
//
// Everything here has internal linkage. Code that includes this file must not instantiate standard
// templates or call shared inline functions, not even std::min: the linker could keep its wide copy
// for baseline callers.
#pragma once

#include LOWBIT_SIMD_HEADER
#include "lowbit/dtype.h"

// Back ends that differ only in their dot products share the objects of all other bodies. To call
// one, add the family to `lowbit_dot_families` in cmake/Backends.cmake.
#ifdef LOWBIT_WITHOUT_DOT
#pragma GCC poison dot dot_lane dot_matrix dot_quick kHasDotInstruction
#endif

namespace lowbit::simd {
namespace {

template <typename T>
LOWBIT_INLINE constexpr T min(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
LOWBIT_INLINE constexpr T max(T a, T b) {
  return a > b ? a : b;
}

/// A NaN in `value` stays.
LOWBIT_INLINE F32 clamp(F32 value, F32 low, F32 high) { return min(high, max(low, value)); }

LOWBIT_INLINE F32 to_float(I32 value) { return __builtin_convertvector(value, F32); }

/// Reads `count <= kLanes` elements into 32-bit lanes; the other lanes are zero.
LOWBIT_INLINE F32 load_lanes(const float* from, size_t count = kLanes) {
  return count == kLanes ? load<F32>(from) : as<F32>(load_bytes(from, count * 4));
}
LOWBIT_INLINE F32 load_lanes(const Half* from, size_t count = kLanes) {
  return from_halves(as<U16>(load_bytes(from, count * 2)));
}
LOWBIT_INLINE I32 load_lanes(const int32_t* from, size_t count = kLanes) {
  return count == kLanes ? load<I32>(from) : as<I32>(load_bytes(from, count * 4));
}
LOWBIT_INLINE I32 load_lanes(const uint8_t* from, size_t count = kLanes) {
  return widen_low(load_bytes(from, count));
}
LOWBIT_INLINE I32 load_lanes(const int8_t* from, size_t count = kLanes) {
  return widen_low(as<S8>(load_bytes(from, count)));
}

/// Writes the first `count <= kLanes` lanes.
LOWBIT_INLINE void store_lanes(float* to, F32 value, size_t count = kLanes) {
  store_bytes(to, as<U8>(value), count * 4);
}
LOWBIT_INLINE void store_lanes(Half* to, F32 value, size_t count = kLanes) {
  store_bytes(to, as<U8>(to_halves(value)), count * 2);
}
LOWBIT_INLINE void store_lanes(int32_t* to, I32 value, size_t count = kLanes) {
  store_bytes(to, as<U8>(value), count * 4);
}

/// How far ahead a streaming kernel should ask for its output. Hardware fetches lines for stores
/// later than for loads.
constexpr ptrdiff_t kStoreLookahead = 1024;

/// A hint that never faults, so the address may lie outside any buffer.
LOWBIT_INLINE void prefetch(const void* base, ptrdiff_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave the buffer.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<intptr_t>(base) + bytes));
}

/// Calls `body(offset, count)` on consecutive pieces of `[0, total)`. `count` is the constant
/// `Width` in the loop, and smaller in one last call.
template <size_t Width, typename Body>
LOWBIT_INLINE void for_each_piece(size_t total, const Body& body) {
  size_t offset = 0;
  for (; offset + Width <= total; offset += Width) body(offset, Width);
  if (offset < total) body(offset, total % Width);
}

/// Follows a lambda's parameters, so that a constant `count` reaches its body.
#define LOWBIT_INLINE_LAMBDA __attribute__((always_inline))

}  // namespace
}  // namespace lowbit::simd
