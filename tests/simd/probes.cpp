#include "simd/probes.h"

#include "kernels/body.h"
#include "simd/flipped_dot.h"
#include "simd/math.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

using test::Probe;
using test::Probes;

template <typename A, typename B, typename C, typename Function>
void lanewise(const uint32_t* a, const uint32_t* b, const uint32_t* c, uint32_t* output,
              size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    store(output + i, Function{}(load<A>(a + i), load<B>(b + i), load<C>(c + i)));
  }
}

template <typename Function>
constexpr Probe on_floats(const char* name, Function /*function*/) {
  return {name, true, lanewise<F32, F32, F32, Function>};
}

template <typename Function>
constexpr Probe on_bytes(const char* name, Function /*function*/) {
  return {name, false, lanewise<U8, U8, I32, Function>};
}

template <size_t Size, bool High>
constexpr Probe kZip = on_bytes("zip_in_blocks",
                                [](U8 a, U8 b, I32) { return zip_in_blocks<Size, High>(a, b); });

/// Reads the first input as an array of `T`.
template <typename T>
void widen(const uint32_t* a, const uint32_t* /*b*/, const uint32_t* /*c*/, uint32_t* output,
           size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    store(output + i, load_lanes(reinterpret_cast<const T*>(a) + i));
  }
}

/// Mixes lanes that saturate with lanes that need not.
void narrow_all(const uint32_t* a, const uint32_t* b, const uint32_t* /*c*/, uint32_t* output,
                size_t count) {
  for (size_t i = 0; i < count; i += kBytes) {
    const auto part = [&](size_t index) {
      return load<I32>(a + i + index * kLanes) >> (load<I32>(b + i + index * kLanes) & 31);
    };
    const I16 offset = splat(static_cast<int16_t>(b[i / 64] & 255));
    store(output + i / 4, narrow(part(0), part(1), part(2), part(3), offset));
  }
}

void combine_packets(const uint32_t* a, const uint32_t* /*b*/, const uint32_t* /*c*/,
                     uint32_t* output, size_t count) {
  // Subtraction shows any change in the order of the operands.
  const auto combine = [](F32 x, F32 y) { return x - y; };
  for (size_t i = 0; i < count; i += 4 * kPacketLanes) {
    Packet packets[4];
    for (size_t part = 0; part < 4 * kPacketVectors; ++part) {
      packets[part / kPacketVectors].parts[part % kPacketVectors] =
          to_float(load<I32>(a + i + part * kLanes));
    }
    const F32 together = combine_four(packets, combine);
    for (size_t packet = 0; packet < 4; ++packet) {
      store<float>(output + i + packet, together[packet * kLanes / 4]);
      store(output + i + 4 + packet, combine_lanes(packets[packet].parts, combine));
    }
  }
}

// The next three give results that depend on the width, so they return their difference from plain
// loops, which must be zero as it is for the scalar back end.

I32 permute_error(I32 values, I32 indices) {
  indices &= kLanes - 1;
  I32 error = permute_lanes(values, indices);
  for (size_t i = 0; i < kLanes; ++i) error[i] ^= values[indices[i]];
  return error;
}

I32 any_error(I32 values) {
  const I32 mask = (values & 15) == 0;
  int32_t expected = 0;
  for (size_t i = 0; i < kLanes; ++i) expected |= mask[i];
  return splat(any(mask) ? ~expected : expected);
}

U8 blocks_error(U8 bytes) {
  uint8_t spread[2 * kBytes] = {};
  const auto address = [&](size_t block) { return spread + 2 * kBytes - 32 * (block + 1); };
  store_blocks(address, bytes);
  U8 error = load_blocks(address) ^ bytes;
  for (size_t i = 0; i < kBytes; ++i) error[i] |= address(i / 16)[i % 16] ^ bytes[i];
  return error;
}

I32 quickest_dot(I32 sums, U8 a, S8 b) {
#if LOWBIT_HAS_QUICK_DOT
  return hot_lanes(a) != 0 ? dot(sums, a, b) : dot_quick(sums, a, b);
#else
  return dot(sums, a, b);
#endif
}

constexpr Probe kPrimitives[] = {
    on_floats("fma", [](F32 a, F32 b, F32 c) { return fma(a, b, c); }),
    on_floats("min", [](F32 a, F32 b, F32) { return min(a, b); }),
    on_floats("max", [](F32 a, F32 b, F32) { return max(a, b); }),
    on_floats("minimum", [](F32 a, F32 b, F32) { return minimum(a, b); }),
    on_floats("exp", [](F32 a, F32, F32) { return exp(a); }),
    on_floats("to_halves", [](F32 a, F32, F32) { return from_halves(to_halves(a)); }),
    on_floats("doubles",
              [](F32 a, F32 b, F32) {
                return from_doubles(low_doubles(a) / 3 + low_doubles(b),
                                    high_doubles(a) / 3 + high_doubles(b));
              }),
    on_bytes("round_to_int", [](U8 a, U8, I32) { return round_to_int(as<F32>(a)); }),
    on_bytes("dot", [](U8 a, U8 b, I32 c) { return dot(c, a, as<S8>(b)); }),
    on_bytes("dot of halves", [](U8 a, U8 b, I32 c) { return dot(c, as<I16>(a), as<I16>(b)); }),
    on_bytes("dot_flipped",
             [](U8 a, U8 b, I32 c) {
               return dot_flipped(add_flip(c, as<S8>(b)), a ^ kDotFlip, as<S8>(b));
             }),
    on_bytes("dot_quick", [](U8 a, U8 b, I32 c) { return quickest_dot(c, a, as<S8>(b)); }),
    on_bytes("shuffle_in_blocks",
             [](U8 a, U8 b, I32) { return shuffle_in_blocks(a, b > 200 ? U8{} + 0x80 : b & 15); }),
    on_bytes("permute_lanes", [](U8 a, U8, I32 c) { return permute_error(as<I32>(a), c); }),
    on_bytes("any", [](U8, U8, I32 c) { return any_error(c); }),
    on_bytes("blocks", [](U8 a, U8, I32) { return blocks_error(a); }),
    kZip<1, false>,
    kZip<1, true>,
    kZip<2, false>,
    kZip<2, true>,
    kZip<4, false>,
    kZip<4, true>,
    kZip<8, false>,
    kZip<8, true>,
    {"widen u8", false, widen<uint8_t>},
    {"widen s8", false, widen<int8_t>},
    {"from_halves", true, widen<Half>},
    {"narrow", false, narrow_all},
    {"combine_lanes", true, combine_packets}};

void copy_partly(const void* from, void* to, size_t count, void* loaded) {
  const U8 bytes = load_bytes(from, count);
  store(loaded, bytes);
  store_bytes(to, bytes, count);
}

void exp_all(const float* input, float* output, size_t count) {
  for (size_t i = 0; i < count; i += kLanes) store(output + i, exp(load_lanes(input + i)));
}

}  // namespace

LOWBIT_DEFINE_KERNELS(Probes, probes) = {kPrimitives, sizeof kPrimitives / sizeof(Probe), kBytes,
                                         copy_partly, exp_all};

}  // namespace lowbit::kernels
