#include "kernels/quantize/quantize.h"

#include "kernels/body.h"
#include "kernels/quantize/param_cursors.h"

namespace lowbit::kernels {
namespace {

using HalfU8 = uint8_t __attribute__((vector_size(kBytes / 2)));
using HalfU16 = uint16_t __attribute__((vector_size(kBytes / 2)));

/// Zero for NaN; any other value clamped to `limit` on both sides.
LOWBIT_INLINE F32 tamed(F32 value, float limit) {
  return value == value ? clamp(value, splat(-limit), splat(limit)) : F32{};
}

template <bool Divide>
LOWBIT_INLINE F32 scaled(const float* from, F32 scale) {
  return Divide ? load<F32>(from) / scale : load<F32>(from) * scale;
}

// `x / scale` without the slow divider, or else not finite. One correction by the exact remainder
// rounds correctly (Brisebarre, Muller and Raina, IEEE Transactions on Computers 53(8), 2004).
LOWBIT_INLINE F32 quick_quotient(F32 x, const ConstantCursor& cursor) {
  const F32 estimate = x * cursor.reciprocal;
  return fma(fma(estimate, -cursor.params.scale, x), cursor.reciprocal, estimate);
}

// s8 is computed as u8, 128 higher, and then has its top bit flipped.
template <bool Divide>
void quantize_8_bit(const float* from, uint8_t* to, size_t count, const ParamRuns& params,
                    uint8_t flip) {
  const auto piece = [flip]<typename Cursor>(const float* in, uint8_t* out,
                                             const Cursor& cursor) LOWBIT_INLINE_LAMBDA {
    I32 levels[4];
    I32 zero_points[4];
    LOWBIT_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      const LaneParams lanes = cursor.at(i * kLanes);
      if constexpr (Divide && Cursor::kConstant) {
        levels[i] = round_to_int(quick_quotient(load<F32>(in + i * kLanes), cursor));
      } else {
        levels[i] = round_to_int(scaled<Divide>(in + i * kLanes, lanes.scale));
      }
      zero_points[i] = lanes.zero_point;
    }
    // One test for NaN and overflow is cheaper than clamping every value.
    const I32 least = min(min(levels[0], levels[1]), min(levels[2], levels[3]));
    if (any(least == INT32_MIN)) [[unlikely]] {
      LOWBIT_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        const F32 value = scaled<Divide>(in + i * kLanes, cursor.at(i * kLanes).scale);
        levels[i] = round_to_int(tamed(value, 512));
      }
    }
    int16_t offset = 128;
    if constexpr (Cursor::kConstant) {
      offset = static_cast<int16_t>(zero_points[0][0] + flip);
    } else {
      // A rounded f32 is at least 128 from either end of s32, so a centred zero point can be added.
      LOWBIT_UNROLL
      for (size_t i = 0; i < 4; ++i) levels[i] += zero_points[i] + (flip - 128);
    }
    store(out, narrow(levels[0], levels[1], levels[2], levels[3], splat(offset)) ^ splat(flip));
  };
  convert_runs(from, to, count, params, piece);
}

/// Converts with `vector(in, out, params)`, one vector at a time.
template <typename From, typename To, typename Vector>
LOWBIT_INLINE void convert_vectors(const From* from, To* to, size_t count, const ParamRuns& params,
                                   const Vector& vector) {
  convert_runs(from, to, count, params,
               [vector](const From* in, To* out, const auto& cursor) LOWBIT_INLINE_LAMBDA {
                 // Fetched before any store, which the compiler must assume could change them.
                 const LaneParams lanes[] = {cursor.at(0), cursor.at(kLanes), cursor.at(2 * kLanes),
                                             cursor.at(3 * kLanes)};
                 LOWBIT_UNROLL
                 for (size_t i = 0; i < 4; ++i) vector(in + i * kLanes, out + i * kLanes, lanes[i]);
               });
}

template <bool Divide>
void quantize_16_bit(const float* from, uint16_t* to, size_t count, const ParamRuns& params,
                     int32_t lowest) {
  convert_vectors(from, to, count, params,
                  [lowest](const float* in, uint16_t* out, LaneParams lanes) LOWBIT_INLINE_LAMBDA {
                    const F32 value = tamed(scaled<Divide>(in, lanes.scale), 0x1p17F);
                    const I32 level = round_to_int(value) + lanes.zero_point;
                    const I32 held = min(max(level, splat(lowest)), splat(lowest + 0xFFFF));
                    store(out, __builtin_convertvector(held, HalfU16));
                  });
}

// The sum needs 34 bits, so it is formed in two parts, of which the low one has 16.
LOWBIT_INLINE I32 round_and_add_saturating(F32 value, I32 zero_point) {
  I32 high = round_to_int(value * 0x1p-16F);
  const I32 low = round_to_int(value - to_float(high) * 0x1p16F) + (zero_point & 0xFFFF);
  high += (zero_point >> 16) + (low >> 16);
  const I32 sum = as<I32>(as<U32>(high) << 16) | (low & 0xFFFF);
  return high > INT16_MAX ? splat(INT32_MAX) : high < INT16_MIN ? splat(INT32_MIN) : sum;
}

template <bool Divide>
void quantize_32_bit(const float* from, int32_t* to, size_t count, const ParamRuns& params) {
  convert_vectors(from, to, count, params,
                  [](const float* in, int32_t* out, LaneParams lanes) LOWBIT_INLINE_LAMBDA {
                    const F32 value = tamed(scaled<Divide>(in, lanes.scale), 0x1p33F);
                    store(out, round_and_add_saturating(value, lanes.zero_point));
                  });
}

template <bool Divide>
void quantize_any(const float* from, void* to, DType type, size_t count, const ParamRuns& params) {
  if (type == DType::u8 || type == DType::s8) {
    quantize_8_bit<Divide>(from, static_cast<uint8_t*>(to), count, params,
                           type == DType::s8 ? 0x80 : 0);
  } else if (type == DType::s32) {
    quantize_32_bit<Divide>(from, static_cast<int32_t*>(to), count, params);
  } else {
    quantize_16_bit<Divide>(from, static_cast<uint16_t*>(to), count, params,
                            type == DType::s16 ? INT16_MIN : 0);
  }
}

/// `float(q - zero_point)`, rounded once.
template <typename Int>
LOWBIT_INLINE F32 centred(const Int* from, I32 zero_point) {
  if constexpr (sizeof(Int) == 1) {
    return to_float(load_lanes(from) - zero_point);
  } else if constexpr (sizeof(Int) == 2) {
    const I32 bits = __builtin_convertvector(load<HalfU16>(from), I32);
    constexpr int32_t kSign = Int(-1) < 0 ? 0x8000 : 0;
    return to_float((bits ^ kSign) - kSign - zero_point);
  } else {
    // The difference needs 33 bits. Both parts are exact, so only their sum rounds.
    const I32 value = load_lanes(from);
    return to_float((value >> 16) - (zero_point >> 16)) * 0x1p16F +
           to_float((value & 0xFFFF) - (zero_point & 0xFFFF));
  }
}

template <typename Int>
void dequantize_as(const void* from, float* to, size_t count, const ParamRuns& params) {
  convert_vectors(static_cast<const Int*>(from), to, count, params,
                  [](const Int* in, float* out, LaneParams lanes) LOWBIT_INLINE_LAMBDA {
                    store(out, centred(in, lanes.zero_point) * lanes.scale);
                  });
}

void dequantize_any(const void* from, DType type, float* to, size_t count,
                    const ParamRuns& params) {
  switch (type) {
    case DType::u8:
      return dequantize_as<uint8_t>(from, to, count, params);
    case DType::s8:
      return dequantize_as<int8_t>(from, to, count, params);
    case DType::u16:
      return dequantize_as<uint16_t>(from, to, count, params);
    case DType::s16:
      return dequantize_as<int16_t>(from, to, count, params);
    default:
      return dequantize_as<int32_t>(from, to, count, params);
  }
}

void pack_4_bit(const uint8_t* from, uint8_t* to, size_t count, bool is_signed) {
  for_each_piece<kBytes>(count, [&](size_t offset, size_t n) LOWBIT_INLINE_LAMBDA {
    const U8 bytes = load_bytes(from + offset, n);
    const U16 pairs = is_signed ? as<U16>(min(max(as<S8>(bytes), S8{} - 8), S8{} + 7))
                                : as<U16>(min(bytes, U8{} + 15));
    const HalfU8 packed = __builtin_convertvector((pairs & 0x0F) | (pairs >> 4 & 0xF0), HalfU8);
    __builtin_memcpy(to + offset / 2, &packed, (n + 1) / 2);
  });
}

void unpack_4_bit(const uint8_t* from, uint8_t* to, size_t count, bool is_signed) {
  const U8 sign = splat(static_cast<uint8_t>(is_signed ? 8 : 0));
  for_each_piece<kBytes>(count, [&](size_t offset, size_t n) LOWBIT_INLINE_LAMBDA {
    HalfU8 packed{};
    __builtin_memcpy(&packed, from + offset / 2, (n + 1) / 2);
    const U16 pairs = __builtin_convertvector(packed, U16);
    store_bytes(to + offset, (as<U8>((pairs | pairs << 4) & 0x0F0F) ^ sign) - sign, n);
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(QuantizeKernels, quantize) = {
    .quantize_dividing = quantize_any<true>,
    .quantize_multiplying = quantize_any<false>,
    .dequantize = dequantize_any,
    .pack_4_bit = pack_4_bit,
    .unpack_4_bit = unpack_4_bit,
};

}  // namespace lowbit::kernels
