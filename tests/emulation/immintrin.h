// Stands in for the compiler's header, so that the AVX-512 and VNNI back ends run on any CPU with
// AVX2. SIMDe supplies most intrinsics. Those that its version 0.7.4 lacks are written here, from
// AVX2 instructions on each half or from plain loops.
#pragma once
#pragma GCC system_header

#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

namespace lowbit::emulation {
namespace {

template <typename Half>
struct Halves {
  Half low;
  Half high;
};

template <typename Half, typename Whole>
Halves<Half> split(Whole whole) {
  return __builtin_bit_cast(Halves<Half>, whole);
}

template <typename Whole, typename Half>
Whole join(Half low, Half high) {
  return __builtin_bit_cast(Whole, Halves<Half>{low, high});
}

inline __m512i cvtepi8_epi32(__m128i a) {
  return join<__m512i>(_mm256_cvtepi8_epi32(a), _mm256_cvtepi8_epi32(_mm_srli_si128(a, 8)));
}

inline __m512i cvtepu8_epi32(__m128i a) {
  return join<__m512i>(_mm256_cvtepu8_epi32(a), _mm256_cvtepu8_epi32(_mm_srli_si128(a, 8)));
}

inline __m512i cvtepu16_epi32(__m256i a) {
  const auto [low, high] = split<__m128i>(a);
  return join<__m512i>(_mm256_cvtepu16_epi32(low), _mm256_cvtepu16_epi32(high));
}

inline __m256 cvtpd_ps(__m512d a) {
  const auto [low, high] = split<__m256d>(a);
  return join<__m256>(_mm256_cvtpd_ps(low), _mm256_cvtpd_ps(high));
}

inline __m512d cvtps_pd(__m256 a) {
  const auto [low, high] = split<__m128>(a);
  return join<__m512d>(_mm256_cvtps_pd(low), _mm256_cvtps_pd(high));
}

inline __m512 cvtph_ps(__m256i a) {
  const auto [low, high] = split<__m128i>(a);
  return join<__m512>(_mm256_cvtph_ps(low), _mm256_cvtph_ps(high));
}

template <int Rounding>
__m256i cvtps_ph(__m512 a) {
  const auto [low, high] = split<__m256>(a);
  return join<__m256i>(_mm256_cvtps_ph(low, Rounding), _mm256_cvtps_ph(high, Rounding));
}

inline __m512i cvtps_epi32(__m512 a) {
  const auto [low, high] = split<__m256>(a);
  return join<__m512i>(_mm256_cvtps_epi32(low), _mm256_cvtps_epi32(high));
}

inline __m256 extractf32x8_ps(__m512 a, int half) {
  return half == 0 ? split<__m256>(a).low : split<__m256>(a).high;
}

inline __m512i zextsi256_si512(__m256i a) { return join<__m512i>(a, __m256i{}); }

/// Like the instructions, it touches no byte outside the mask.
inline void copy_masked(void* to, const void* from, __mmask64 mask) {
  for (; mask != 0; mask &= mask - 1) {
    const int at = __builtin_ctzll(mask);
    static_cast<char*>(to)[at] = static_cast<const char*>(from)[at];
  }
}

inline __m512i maskz_loadu_epi8(__mmask64 mask, const void* from) {
  __m512i bytes{};
  copy_masked(&bytes, from, mask);
  return bytes;
}

inline void mask_storeu_epi8(void* to, __mmask64 mask, __m512i a) { copy_masked(to, &a, mask); }

}  // namespace
}  // namespace lowbit::emulation

// NOLINTBEGIN(readability-identifier-naming)
#define _mm512_cvtepi8_epi32 lowbit::emulation::cvtepi8_epi32
#define _mm512_cvtepu8_epi32 lowbit::emulation::cvtepu8_epi32
#define _mm512_cvtepu16_epi32 lowbit::emulation::cvtepu16_epi32
#define _mm512_cvtpd_ps lowbit::emulation::cvtpd_ps
#define _mm512_cvtps_pd lowbit::emulation::cvtps_pd
#define _mm512_cvtph_ps lowbit::emulation::cvtph_ps
#define _mm512_cvtps_ph(a, rounding) lowbit::emulation::cvtps_ph<rounding>(a)
#define _mm512_cvtps_epi32 lowbit::emulation::cvtps_epi32
#define _mm512_extractf32x8_ps lowbit::emulation::extractf32x8_ps
#define _mm512_zextsi256_si512 lowbit::emulation::zextsi256_si512
#define _mm512_zextsi128_si512(a) _mm512_zextsi256_si512(_mm256_zextsi128_si256(a))
#define _mm512_maskz_loadu_epi8 lowbit::emulation::maskz_loadu_epi8
#define _mm512_mask_storeu_epi8 lowbit::emulation::mask_storeu_epi8
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
// SIMDe 0.7.4 gives this alias too many parameters.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
// NOLINTEND(readability-identifier-naming)
