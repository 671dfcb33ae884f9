// The primitives of simd/scalar.h, but the dot products, on AVX-512 (F, BW, DQ, VL).
#pragma once

#include <immintrin.h>

#define LOWBIT_VECTOR_BYTES 64
#include "simd/types.h"

namespace lowbit::simd {
namespace {

constexpr size_t kRegisters = 32;

template <typename V>
LOWBIT_INLINE __m512i raw(V value) {
  return as<__m512i>(value);
}

LOWBIT_INLINE __mmask64 first_bytes(size_t count) { return (uint64_t{1} << count) - 1; }

// Counts known at compile time take a plain move of their own width, which crosses fewer lines.
LOWBIT_INLINE U8 load_bytes(const void* from, size_t count) {
  if (count == kBytes) return load<U8>(from);
  if (__builtin_constant_p(count) != 0) {
    if (count == 16) return as<U8>(_mm512_zextsi128_si512(load<__m128i>(from)));
    if (count == 32) return as<U8>(_mm512_zextsi256_si512(load<__m256i>(from)));
  }
  return as<U8>(_mm512_maskz_loadu_epi8(first_bytes(count), from));
}

LOWBIT_INLINE void store_bytes(void* to, U8 bytes, size_t count) {
  if (count == kBytes) {
    store(to, bytes);
  } else if (__builtin_constant_p(count) != 0 && (count == 16 || count == 32)) {
    __builtin_memcpy(to, &bytes, count);
  } else {
    _mm512_mask_storeu_epi8(to, first_bytes(count), raw(bytes));
  }
}

LOWBIT_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
LOWBIT_INLINE F32 min(F32 a, F32 b) { return _mm512_min_ps(a, b); }
LOWBIT_INLINE F32 max(F32 a, F32 b) { return _mm512_max_ps(a, b); }
LOWBIT_INLINE I32 round_to_int(F32 value) { return as<I32>(_mm512_cvtps_epi32(value)); }

LOWBIT_INLINE I32 widen_low(U8 bytes) {
  return as<I32>(_mm512_cvtepu8_epi32(_mm512_castsi512_si128(raw(bytes))));
}
LOWBIT_INLINE I32 widen_low(S8 bytes) {
  return as<I32>(_mm512_cvtepi8_epi32(_mm512_castsi512_si128(raw(bytes))));
}

LOWBIT_INLINE F32 load_f16(const void* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
LOWBIT_INLINE F32 load_bf16(const void* from) {
  return as<F32>(as<U32>(_mm512_cvtepu16_epi32(load<__m256i>(from))) << 16);
}

LOWBIT_INLINE F32 from_halves(U16 halves) {
  return _mm512_cvtph_ps(_mm512_castsi512_si256(raw(halves)));
}
LOWBIT_INLINE U16 to_halves(F32 value) {
  return as<U16>(_mm512_zextsi256_si512(_mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT)));
}

LOWBIT_INLINE F64 low_doubles(F32 value) { return _mm512_cvtps_pd(_mm512_castps512_ps256(value)); }
LOWBIT_INLINE F64 high_doubles(F32 value) {
  return _mm512_cvtps_pd(_mm512_extractf32x8_ps(value, 1));
}
LOWBIT_INLINE F32 from_doubles(F64 low, F64 high) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
}

LOWBIT_INLINE U8 narrow(I32 a, I32 b, I32 c, I32 d, I16 offset) {
  const __m512i ab = _mm512_adds_epi16(_mm512_packs_epi32(raw(a), raw(b)), raw(offset));
  const __m512i cd = _mm512_adds_epi16(_mm512_packs_epi32(raw(c), raw(d)), raw(offset));
  const I32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return as<U8>(_mm512_permutexvar_epi32(raw(order), _mm512_packus_epi16(ab, cd)));
}

LOWBIT_INLINE I32 permute_lanes(I32 values, I32 indices) {
  return as<I32>(_mm512_permutexvar_epi32(raw(indices), raw(values)));
}

template <typename Address>
LOWBIT_INLINE U8 load_blocks(const Address& address) {
  __m512i bytes = _mm512_castsi128_si512(load<__m128i>(address(0)));
  bytes = _mm512_inserti32x4(bytes, load<__m128i>(address(1)), 1);
  bytes = _mm512_inserti32x4(bytes, load<__m128i>(address(2)), 2);
  return as<U8>(_mm512_inserti32x4(bytes, load<__m128i>(address(3)), 3));
}

template <typename Address>
LOWBIT_INLINE void store_blocks(const Address& address, U8 bytes) {
  store(address(0), _mm512_castsi512_si128(raw(bytes)));
  store(address(1), _mm512_extracti32x4_epi32(raw(bytes), 1));
  store(address(2), _mm512_extracti32x4_epi32(raw(bytes), 2));
  store(address(3), _mm512_extracti32x4_epi32(raw(bytes), 3));
}

LOWBIT_INLINE U8 shuffle_in_blocks(U8 bytes, U8 indices) {
  return as<U8>(_mm512_shuffle_epi8(raw(bytes), raw(indices)));
}

#define LOWBIT_HAS_SHORT_PERMUTE 1
/// Element `index % 64` of `low` followed by `high`, for each index.
LOWBIT_INLINE U16 permute_shorts(U16 low, U16 high, U16 indices) {
  return as<U16>(_mm512_permutex2var_epi16(raw(low), raw(indices), raw(high)));
}

template <size_t Size, bool High>
LOWBIT_INLINE U8 zip_in_blocks(U8 a, U8 b) {
  const auto x = raw(a);
  const auto y = raw(b);
  if (Size == 1) return as<U8>(High ? _mm512_unpackhi_epi8(x, y) : _mm512_unpacklo_epi8(x, y));
  if (Size == 2) return as<U8>(High ? _mm512_unpackhi_epi16(x, y) : _mm512_unpacklo_epi16(x, y));
  if (Size == 4) return as<U8>(High ? _mm512_unpackhi_epi32(x, y) : _mm512_unpacklo_epi32(x, y));
  return as<U8>(High ? _mm512_unpackhi_epi64(x, y) : _mm512_unpacklo_epi64(x, y));
}

LOWBIT_INLINE bool any(I32 mask) { return _mm512_test_epi32_mask(raw(mask), raw(mask)) != 0; }

// For simd/x86/pair_dot.h, and the kernels that build on it.
LOWBIT_INLINE uint32_t nonzero_lanes(I32 values) {
  return _mm512_test_epi32_mask(raw(values), raw(values));
}
LOWBIT_INLINE I32 multiply_pairs(I16 a, I16 b) {
  return as<I32>(_mm512_madd_epi16(raw(a), raw(b)));
}
LOWBIT_INLINE I16 multiply_pairs(U8 a, S8 b) {
  return as<I16>(_mm512_maddubs_epi16(raw(a), raw(b)));
}

}  // namespace
}  // namespace lowbit::simd
