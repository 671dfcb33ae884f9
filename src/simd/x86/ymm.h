// The primitives of simd/scalar.h, but the dot products, on AVX2 with FMA and F16C.
#pragma once

#include <immintrin.h>

#define LOWBIT_VECTOR_BYTES 32
#include "simd/short_moves.h"
#include "simd/types.h"

namespace lowbit::simd {
namespace {

constexpr size_t kRegisters = 16;

template <typename V>
LOWBIT_INLINE __m256i raw(V value) {
  return as<__m256i>(value);
}

// AVX2's masked moves work on whole lanes only and may fault under emulators, so partial vectors
// move in pieces.
LOWBIT_INLINE __m128i load_below_16(const uint8_t* from, size_t count) {
  const auto rest = static_cast<int64_t>(load_below_8(from + (count & 8), count & 7));
  return count >= 8 ? _mm_set_epi64x(rest, load<int64_t>(from)) : _mm_cvtsi64_si128(rest);
}

LOWBIT_INLINE U8 load_bytes(const void* from, size_t count) {
  if (count == kBytes) return load<U8>(from);
  const __m128i rest = load_below_16(static_cast<const uint8_t*>(from) + (count & 16), count & 15);
  return as<U8>(count >= 16 ? _mm256_set_m128i(rest, load<__m128i>(from))
                            : _mm256_zextsi128_si256(rest));
}

LOWBIT_INLINE void store_bytes(void* to, U8 bytes, size_t count) {
  if (count == kBytes) {
    store(to, bytes);
    return;
  }
  auto* out = static_cast<uint8_t*>(to);
  __m128i half = _mm256_castsi256_si128(raw(bytes));
  if ((count & 16) != 0) {
    store(out, half);
    half = _mm256_extracti128_si256(raw(bytes), 1);
  }
  auto bits = static_cast<uint64_t>(_mm_cvtsi128_si64(half));
  if ((count & 8) != 0) {
    store(out + (count & 16), bits);
    bits = static_cast<uint64_t>(_mm_extract_epi64(half, 1));
  }
  store_below_8(out + (count & 24), bits, count & 7);
}

LOWBIT_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
LOWBIT_INLINE F32 min(F32 a, F32 b) { return _mm256_min_ps(a, b); }
LOWBIT_INLINE F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }
LOWBIT_INLINE I32 round_to_int(F32 value) { return as<I32>(_mm256_cvtps_epi32(value)); }

LOWBIT_INLINE I32 widen_low(U8 bytes) {
  return as<I32>(_mm256_cvtepu8_epi32(_mm256_castsi256_si128(raw(bytes))));
}
LOWBIT_INLINE I32 widen_low(S8 bytes) {
  return as<I32>(_mm256_cvtepi8_epi32(_mm256_castsi256_si128(raw(bytes))));
}

LOWBIT_INLINE F32 load_f16(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
LOWBIT_INLINE F32 load_bf16(const void* from) {
  return as<F32>(as<U32>(_mm256_cvtepu16_epi32(load<__m128i>(from))) << 16);
}

LOWBIT_INLINE F32 from_halves(U16 halves) {
  return _mm256_cvtph_ps(_mm256_castsi256_si128(raw(halves)));
}
LOWBIT_INLINE U16 to_halves(F32 value) {
  return as<U16>(_mm256_zextsi128_si256(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT)));
}

LOWBIT_INLINE F64 low_doubles(F32 value) { return _mm256_cvtps_pd(_mm256_castps256_ps128(value)); }
LOWBIT_INLINE F64 high_doubles(F32 value) {
  return _mm256_cvtps_pd(_mm256_extractf128_ps(value, 1));
}
LOWBIT_INLINE F32 from_doubles(F64 low, F64 high) {
  return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}

LOWBIT_INLINE U8 narrow(I32 a, I32 b, I32 c, I32 d, I16 offset) {
  const __m256i ab = _mm256_adds_epi16(_mm256_packs_epi32(raw(a), raw(b)), raw(offset));
  const __m256i cd = _mm256_adds_epi16(_mm256_packs_epi32(raw(c), raw(d)), raw(offset));
  return as<U8>(
      _mm256_permutevar8x32_epi32(_mm256_packus_epi16(ab, cd), raw(I32{0, 4, 1, 5, 2, 6, 3, 7})));
}

LOWBIT_INLINE I32 permute_lanes(I32 values, I32 indices) {
  return as<I32>(_mm256_permutevar8x32_epi32(raw(values), raw(indices)));
}

template <typename Address>
LOWBIT_INLINE U8 load_blocks(const Address& address) {
  return as<U8>(_mm256_set_m128i(load<__m128i>(address(1)), load<__m128i>(address(0))));
}

template <typename Address>
LOWBIT_INLINE void store_blocks(const Address& address, U8 bytes) {
  store(address(0), _mm256_castsi256_si128(raw(bytes)));
  store(address(1), _mm256_extracti128_si256(raw(bytes), 1));
}

LOWBIT_INLINE U8 shuffle_in_blocks(U8 bytes, U8 indices) {
  return as<U8>(_mm256_shuffle_epi8(raw(bytes), raw(indices)));
}

template <size_t Size, bool High>
LOWBIT_INLINE U8 zip_in_blocks(U8 a, U8 b) {
  const auto x = raw(a);
  const auto y = raw(b);
  if (Size == 1) return as<U8>(High ? _mm256_unpackhi_epi8(x, y) : _mm256_unpacklo_epi8(x, y));
  if (Size == 2) return as<U8>(High ? _mm256_unpackhi_epi16(x, y) : _mm256_unpacklo_epi16(x, y));
  if (Size == 4) return as<U8>(High ? _mm256_unpackhi_epi32(x, y) : _mm256_unpacklo_epi32(x, y));
  return as<U8>(High ? _mm256_unpackhi_epi64(x, y) : _mm256_unpacklo_epi64(x, y));
}

LOWBIT_INLINE bool any(I32 mask) { return _mm256_movemask_epi8(raw(mask)) != 0; }

// For simd/x86/pair_dot.h, and the kernels that build on it.
LOWBIT_INLINE uint32_t nonzero_lanes(I32 values) {
  return static_cast<uint32_t>(_mm256_movemask_ps(as<F32>(values == 0))) ^ 0xFF;
}
LOWBIT_INLINE I32 multiply_pairs(I16 a, I16 b) {
  return as<I32>(_mm256_madd_epi16(raw(a), raw(b)));
}
LOWBIT_INLINE I16 multiply_pairs(U8 a, S8 b) {
  return as<I16>(_mm256_maddubs_epi16(raw(a), raw(b)));
}

}  // namespace
}  // namespace lowbit::simd
