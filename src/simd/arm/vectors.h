// The primitives of simd/scalar.h, but the dot products of bytes, on AArch64.
#pragma once

#include <arm_neon.h>

#define LOWBIT_VECTOR_BYTES 16
#include "simd/short_moves.h"
#include "simd/types.h"

namespace lowbit::simd {
namespace {

constexpr size_t kRegisters = 32;
#define LOWBIT_HAS_QUICK_DOT 0
/// `fma_lane` and `dot_lane` exist. They broadcast a lane of `a` as part of the operation.
#define LOWBIT_HAS_LANE_FORMS

LOWBIT_INLINE U8 load_bytes(const void* from, size_t count) {
  if (count == kBytes) return load<U8>(from);
  if (__builtin_constant_p(count) != 0 && count == 4) return as<U8>(U32{load<uint32_t>(from)});
  const uint64_t rest = load_below_8(static_cast<const uint8_t*>(from) + (count & 8), count & 7);
  return as<U8>(count >= 8 ? uint64x2_t{load<uint64_t>(from), rest} : uint64x2_t{rest, 0});
}

LOWBIT_INLINE void store_bytes(void* to, U8 bytes, size_t count) {
  if (count == kBytes) {
    store(to, bytes);
    return;
  }
  uint64_t bits = as<uint64x2_t>(bytes)[0];
  if ((count & 8) != 0) {
    store(to, bits);
    bits = as<uint64x2_t>(bytes)[1];
  }
  store_below_8(static_cast<uint8_t*>(to) + (count & 8), bits, count & 7);
}

LOWBIT_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }

// With the intrinsic, g++ 12 broadcasts a lane that is used more than once.
template <size_t Lane>
LOWBIT_INLINE F32 fma_lane(F32 a, F32 b, F32 c) {
  asm("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(c) : "w"(b), "w"(a), "n"(Lane));
  return c;
}

// The instructions for these three treat NaN, zeros and overflow in other ways.
LOWBIT_INLINE F32 min(F32 a, F32 b) { return a < b ? a : b; }
LOWBIT_INLINE F32 max(F32 a, F32 b) { return a > b ? a : b; }
LOWBIT_INLINE I32 round_to_int(F32 value) {
  return value < 0x1p31F ? as<I32>(vcvtnq_s32_f32(value)) : splat(INT32_MIN);
}

LOWBIT_INLINE I32 widen_low(U8 bytes) {
  return as<I32>(vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8(bytes)))));
}
LOWBIT_INLINE I32 widen_low(S8 bytes) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8(bytes))));
}

LOWBIT_INLINE F32 load_f16(const void* from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(load<uint16x4_t>(from)));
}
LOWBIT_INLINE F32 load_bf16(const void* from) {
  return as<F32>(vshll_n_u16(load<uint16x4_t>(from), 16));
}

LOWBIT_INLINE F32 from_halves(U16 halves) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vget_low_u16(halves)));
}
LOWBIT_INLINE U16 to_halves(F32 value) {
  return vcombine_u16(vreinterpret_u16_f16(vcvt_f16_f32(value)), vdup_n_u16(0));
}

LOWBIT_INLINE F64 low_doubles(F32 value) { return vcvt_f64_f32(vget_low_f32(value)); }
LOWBIT_INLINE F64 high_doubles(F32 value) { return vcvt_high_f64_f32(value); }
LOWBIT_INLINE F32 from_doubles(F64 low, F64 high) {
  return vcvt_high_f32_f64(vcvt_f32_f64(low), high);
}

LOWBIT_INLINE U8 narrow(I32 a, I32 b, I32 c, I32 d, I16 offset) {
  const int16x8_t ab = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a), b), offset);
  const int16x8_t cd = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c), d), offset);
  return vqmovun_high_s16(vqmovun_s16(ab), cd);
}

LOWBIT_INLINE U8 shuffle_in_blocks(U8 bytes, U8 indices) { return vqtbl1q_u8(bytes, indices); }

LOWBIT_INLINE I32 permute_lanes(I32 values, I32 indices) {
  const U32 byte_indices = as<U32>(indices) * 0x04040404 + 0x03020100;
  return as<I32>(shuffle_in_blocks(as<U8>(values), as<U8>(byte_indices)));
}

template <typename Address>
LOWBIT_INLINE U8 load_blocks(const Address& address) {
  return load<U8>(address(0));
}

template <typename Address>
LOWBIT_INLINE void store_blocks(const Address& address, U8 bytes) {
  store(address(0), bytes);
}

template <size_t Size, bool High, size_t... Byte>
LOWBIT_INLINE U8 zip_in_blocks(U8 a, U8 b) {
  if constexpr (sizeof...(Byte) < kBytes) {
    return zip_in_blocks<Size, High, Byte..., sizeof...(Byte)>(a, b);
  } else {
    return __builtin_shufflevector(
        a, b, (Byte / Size % 2 * kBytes + High * 8 + Byte / (2 * Size) * Size + Byte % Size)...);
  }
}

LOWBIT_INLINE bool any(I32 mask) { return vmaxvq_u32(as<U32>(mask)) != 0; }

LOWBIT_INLINE I32 dot(I32 sums, I16 a, I16 b) {
  const int32x4_t low = vmull_s16(vget_low_s16(a), vget_low_s16(b));
  return wrapping_add(sums, vpaddq_s32(low, vmull_high_s16(a, b)));
}

}  // namespace
}  // namespace lowbit::simd
