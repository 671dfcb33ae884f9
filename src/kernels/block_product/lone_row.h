// The integer product of one row, which multiplies the weights as it unpacks them. For
// block_product.cpp only.
#pragma once

#include "kernels/block_product/records.h"

namespace lowbit::kernels {
namespace {

// The exact sums of a block, for one vector of columns.
template <size_t Bits>
class WordSums {
 public:
  LOWBIT_INLINE void add(U8 word, const std::byte* levels) {
    if constexpr (Bits == 8) {
      sums_[0] = dot_flipped(sums_[0], word ^ kDotFlip, four_levels(levels));
    } else {
#if LOWBIT_HAS_QUICK_DOT
      // All products of a word fit 16 bits.
      I16 pairs{};
      LOWBIT_UNROLL
      for (size_t i = 0; i < kFields; ++i) {
        pairs += multiply_pairs(field_of<Bits>(word, i), four_levels(levels + 4 * i));
      }
      sums_[0] = dot(sums_[0], pairs, splat(int16_t{1}));
#else
      LOWBIT_UNROLL
      for (size_t i = 0; i < kFields; ++i) {
        const auto mask = static_cast<uint8_t>(((1 << Bits) - 1) << i * Bits);
        I32& sums = sums_[kLeavesInPlace ? i : 0];
        // A field in the lowest bits reads the same as a signed byte.
        sums = dot_flipped(sums, kLeavesInPlace ? word & mask : field_of<Bits>(word, i),
                           four_levels(levels + 4 * i));
      }
#endif
    }
  }

  LOWBIT_INLINE I32 total() const {
    I32 total = sums_[0];
    LOWBIT_UNROLL
    for (size_t i = 1; kLeavesInPlace && i < kFields; ++i) {
      total = wrapping_add(total, sums_[i] >> i * Bits);
    }
    return total;
  }

 private:
  static constexpr size_t kFields = 8 / Bits;
  // Each field then has sums of its own, which are shifted down once. They stay below 2^30.
  static constexpr bool kLeavesInPlace = kHasDotInstruction && kDotFlip == 0;

  I32 sums_[kLeavesInPlace ? kFields : 1] = {};
};

template <size_t Bits>
void multiply_lone_row(const BlockFormat& shared_format, const std::byte* record,
                       const std::byte* row, float* result) {
  const BlockFormat format = shared_format;  // A copy that stores cannot alias.
  ZeroPointReader read_zero_points(format);
  F32 sums[kPanelVectors] = {};
  for (size_t done = 0; done < format.depth; done += format.block_size) {
    const std::byte* head = row;
    const std::byte* words = record + format.words_offset;
    row += sizeof(RowBlockHead);
    const std::byte* end = row + format.padded_size;
    WordSums<Bits> parts[kPanelVectors];
    prefetch_later(record);
    do {
      prefetch_later(words);
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) parts[v].add(load<U8>(words + v * kBytes), row);
      words += kWordRowBytes;
      row += 32 / Bits;
      // Or g++ works out after each block where these pointers end.
      asm("" : "+r"(row));
    } while (row < end);
    I32 dots[kPanelVectors];
    LOWBIT_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v) dots[v] = parts[v].total();
    correct_sums<Bits>(dots, format, record, head);
    BlockParams(record, read_zero_points(record)).add(dots, head, sums);
    record = words;
  }
  LOWBIT_UNROLL
  for (size_t v = 0; v < kPanelVectors; ++v) store(result + v * kLanes, sums[v]);
}

}  // namespace
}  // namespace lowbit::kernels
