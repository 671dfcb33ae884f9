// The dot products with VNNI, at either width. Follows ymm.h or zmm.h.
#pragma once

// With the intrinsics, g++ 12 copies every accumulator in every step and spills.
#if !defined(__clang__) && defined(__AVX512VNNI__)
#define LOWBIT_VNNI(name, sums, a, b) asm("vp" #name " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#elif !defined(__clang__) && defined(__AVXVNNI__)
#define LOWBIT_VNNI(name, sums, a, b) \
  asm("%{vex%} vp" #name " %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b))
#elif LOWBIT_VECTOR_BYTES == 64
#define LOWBIT_VNNI(name, sums, a, b) \
  (sums) = as<I32>(_mm512_##name##_epi32(raw(sums), raw(a), raw(b)))
#else
#define LOWBIT_VNNI(name, sums, a, b) \
  (sums) = as<I32>(_mm256_##name##_avx_epi32(raw(sums), raw(a), raw(b)))
#endif

namespace lowbit::simd {
namespace {

constexpr bool kHasDotInstruction = true;
#define LOWBIT_HAS_QUICK_DOT 0

LOWBIT_INLINE I32 dot(I32 sums, I16 a, I16 b) {
  LOWBIT_VNNI(dpwssd, sums, a, b);
  return sums;
}

LOWBIT_INLINE I32 dot(I32 sums, U8 a, S8 b) {
  LOWBIT_VNNI(dpbusd, sums, a, b);
  return sums;
}

}  // namespace
}  // namespace lowbit::simd
