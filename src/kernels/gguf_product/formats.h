// How each format's levels and scales are read from a record. ops/quantize/gguf_blocks.cpp says the
// same for one element of a stored block; here positions count words, without the 16-bit fields.
#pragma once

#include "kernels/gemm/panel_width.h"

namespace lowbit::kernels {
namespace {

constexpr size_t kStepLevels = 4;

/// One vector of a record's columns.
struct Columns {
  const std::byte* halves;
  const std::byte* words;

  LOWBIT_INLINE F32 half(size_t index) const {
    return load_f16(halves + index * 2 * kPanelColumns);
  }
  LOWBIT_INLINE U32 half_bits(size_t index) const {
    return as<U32>(load_bf16(halves + index * 2 * kPanelColumns)) >> 16;
  }
  LOWBIT_INLINE U32 word(size_t index) const {
    return load<U32>(words + index * 4 * kPanelColumns);
  }

  // Both read an array in which each run of `Run` bytes holds its first `Run` fields in the lowest
  // bits of those bytes, the next `Run` above them, and so on.

  /// Field `i` of the array that starts at word `first`.
  template <size_t Bits, size_t Run>
  LOWBIT_INLINE I32 field(size_t first, size_t i) const {
    const size_t byte = i / Run / (8 / Bits) * Run + i % Run;
    const size_t shift = byte % 4 * 8 + i / Run % (8 / Bits) * Bits;
    return as<I32>(word(first + byte / 4) >> shift & ((1U << Bits) - 1));
  }

  /// The four fields of a step, each in a byte of its own and from bit `Place` up.
  template <size_t Bits, size_t Run, size_t Place = 0>
  LOWBIT_INLINE U8 fields(size_t first, size_t step) const {
    const size_t plane = step * kStepLevels / Run;
    const U32 bits = word(first + plane / (8 / Bits) * (Run / 4) + step % (Run / 4));
    const size_t shift = plane % (8 / Bits) * Bits;
    return as<U8>(shift < Place ? bits << (Place - shift) : bits >> (shift - Place)) &
           static_cast<uint8_t>(((1U << Bits) - 1) << Place);
  }
};

struct Range {
  F32 scale;
  F32 offset = {};
};

/// What the sums need to know of a format. Levels are unsigned, and `Run` of them share a scale.
/// Without an offset, `Centre` is the level of zero. With one it only keeps 16-bit sums in range.
template <size_t Run, int32_t Centre, bool HasOffset>
struct Arithmetic {
  static constexpr size_t kRun = Run;
  static constexpr int32_t kCentre = Centre;
  static constexpr bool kHasOffset = HasOffset;
  static constexpr bool kFillsBytes = Centre == 128;
};

/// A stored block has `Halves` 16-bit fields, which come first or last, and `Words` words.
template <size_t Elements, size_t Halves, size_t Words, bool HalvesLead = true>
struct Stored {
  static constexpr size_t kElements = Elements;
  static constexpr size_t kHalves = Halves;
  static constexpr size_t kWords = Words;
  static constexpr size_t kBlockBytes = 2 * Halves + 4 * Words;
  static constexpr size_t kRecordBytes = kBlockBytes * kPanelColumns;
  static constexpr size_t kHalvesOffset = HalvesLead ? 0 : 4 * Words;
  static constexpr size_t kWordsOffset = HalvesLead ? 2 * Halves : 0;

  static LOWBIT_INLINE Columns columns(const std::byte* record, size_t vector) {
    return {record + vector * kBytes / 2, record + 2 * Halves * kPanelColumns + vector * kBytes};
  }
  /// What a stored word becomes in the record.
  static LOWBIT_INLINE U32 packed(size_t /*index*/, U32 word) { return word; }
};

struct Q40 : Stored<32, 1, 4> {
  using Sums = Arithmetic<32, 8, false>;
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) { return c.fields<4, 16>(0, step); }
  static LOWBIT_INLINE Range range(const Columns& c, size_t /*run*/) { return {c.half(0)}; }
};

struct Q41 : Stored<32, 2, 4> {
  using Sums = Arithmetic<32, 0, true>;
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) { return Q40::levels(c, step); }
  static LOWBIT_INLINE Range range(const Columns& c, size_t /*run*/) {
    return {c.half(0), c.half(1)};
  }
};

template <size_t Halves>
struct FiveBits : Stored<32, Halves, 5> {
  // The file has the fifth bits in the order of the elements. Here those of a step move to one bit
  // of each byte.
  static LOWBIT_INLINE U32 packed(size_t index, U32 word) {
    if (index > 0) return word;
    U32 spread{};
    for (uint32_t byte = 0; byte < 4; ++byte) {
      U32 bits = word >> byte & 0x11111111;
      bits = (bits | bits >> 3) & 0x03030303;
      bits = (bits | bits >> 6) & 0x000F000F;
      spread |= ((bits | bits >> 12) & 0xFF) << 8 * byte;
    }
    return spread;
  }
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) {
    return c.fields<1, 4, 4>(0, step) | c.fields<4, 16>(1, step);
  }
};

struct Q50 : FiveBits<1> {
  using Sums = Arithmetic<32, 16, false>;
  static LOWBIT_INLINE Range range(const Columns& c, size_t run) { return Q40::range(c, run); }
};

struct Q51 : FiveBits<2> {
  using Sums = Arithmetic<32, 16, true>;
  static LOWBIT_INLINE Range range(const Columns& c, size_t run) { return Q41::range(c, run); }
};

struct Q80 : Stored<32, 1, 8> {
  using Sums = Arithmetic<32, 128, false>;
  static LOWBIT_INLINE U32 packed(size_t /*index*/, U32 word) { return word ^ 0x80808080; }
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) { return as<U8>(c.word(step)); }
  static LOWBIT_INLINE Range range(const Columns& c, size_t run) { return Q40::range(c, run); }
};

struct Q2K : Stored<256, 2, 20, false> {
  using Sums = Arithmetic<16, 0, true>;
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) { return c.fields<2, 32>(4, step); }
  static LOWBIT_INLINE Range range(const Columns& c, size_t run) {
    return {c.half(0) * to_float(c.field<4, 16>(0, run)),
            -c.half(1) * to_float(c.field<4, 16>(0, 16 + run))};
  }
};

struct Q3K : Stored<256, 1, 27, false> {
  using Sums = Arithmetic<16, 4, false>;
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) {
    return c.fields<1, 32, 2>(0, step) | c.fields<2, 32>(8, step);
  }
  static LOWBIT_INLINE Range range(const Columns& c, size_t run) {
    return {c.half(0) * to_float((c.field<2, 4>(26, run) << 4 | c.field<4, 8>(24, run)) - 32)};
  }
};

struct Q4K : Stored<256, 2, 35> {
  using Sums = Arithmetic<32, 0, true>;
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) { return c.fields<4, 32>(3, step); }
  static LOWBIT_INLINE Range range(const Columns& c, size_t run) {
    // The 6-bit scales or minima of four runs at once, one in each byte.
    const auto six_bits = [&](size_t which) LOWBIT_INLINE_LAMBDA {
      const U32 four =
          run < 4 ? c.word(which) & 0x3F3F3F3F
                  : (c.word(which) >> 2 & 0x30303030) | (c.word(2) >> 4 * which & 0x0F0F0F0F);
      return to_float(as<I32>(four >> run % 4 * 8 & 0xFF));
    };
    return {c.half(0) * six_bits(0), -c.half(1) * six_bits(1)};
  }
};

struct Q5K : Stored<256, 2, 43> {
  using Sums = Arithmetic<32, 16, true>;
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) {
    return c.fields<1, 32, 4>(3, step) | c.fields<4, 32>(11, step);
  }
  static LOWBIT_INLINE Range range(const Columns& c, size_t run) { return Q4K::range(c, run); }
};

struct Q6K : Stored<256, 1, 52, false> {
  using Sums = Arithmetic<16, 32, false>;
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) {
    return c.fields<2, 32, 4>(32, step) | c.fields<4, 64>(0, step);
  }
  static LOWBIT_INLINE Range range(const Columns& c, size_t run) {
    return {c.half(0) * to_float(as<I32>(c.word(48 + run / 4) << (24 - run % 4 * 8)) >> 24)};
  }
};

LOWBIT_INLINE U8 nonlinear_levels(U8 codes) {
  static constexpr int8_t kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                       1,    13,   25,  38,  53,  69,  89,  113};
  return shuffle_in_blocks(load_blocks([](size_t) { return kLevels; }) ^ 0x80, codes);
}

struct IQ4NL : Stored<32, 1, 4> {
  using Sums = Q80::Sums;
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) {
    return nonlinear_levels(c.fields<4, 16>(0, step));
  }
  static LOWBIT_INLINE Range range(const Columns& c, size_t run) { return Q40::range(c, run); }
};

struct IQ4XS : Stored<256, 2, 33> {
  using Sums = Q80::Sums;
  static LOWBIT_INLINE U8 levels(const Columns& c, size_t step) {
    return nonlinear_levels(c.fields<4, 16>(1, step));
  }
  static LOWBIT_INLINE Range range(const Columns& c, size_t run) {
    const I32 high = as<I32>(c.half_bits(1) >> 2 * run & 3);
    return {c.half(0) * to_float((high << 4 | c.field<4, 1>(0, run)) - 32)};
  }
};

}  // namespace
}  // namespace lowbit::kernels
