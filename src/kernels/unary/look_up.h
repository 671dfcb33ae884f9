// Replaces each byte by its entry in a table of 256. For unary.cpp only.
#pragma once

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

#ifdef LOWBIT_HAS_SHORT_PERMUTE

/// Finds the pair of entries that a byte's upper seven bits name, and then one of the two.
class VectorTable {
 public:
  LOWBIT_INLINE explicit VectorTable(const uint8_t* table) {
    LOWBIT_UNROLL
    for (size_t i = 0; i < 4; ++i) quarters_[i] = load<U16>(table + i * kBytes);
  }

  LOWBIT_INLINE U8 find(U8 bytes) const {
    const I16 shorts = as<I16>(bytes);
    const U16 even = pairs(as<U16>(shorts) >> 1, as<I16>(as<U16>(shorts) << 8));
    const U16 odd = pairs(as<U16>(shorts) >> 9, shorts);
    const U8 firsts = as<U8>((even & 0xFF) | odd << 8);
    const U8 seconds = as<U8>(even >> 8 | (odd & 0xFF00));
    return (bytes & 1) != 0 ? seconds : firsts;
  }

 private:
  LOWBIT_INLINE U16 pairs(U16 indices, I16 signs) const {
    return signs < 0 ? permute_shorts(quarters_[2], quarters_[3], indices)
                     : permute_shorts(quarters_[0], quarters_[1], indices);
  }

  U16 quarters_[4];
};

#else

/// Looks in rows of 16 entries by a byte's low bits, and then chooses among them by its high bits.
class VectorTable {
 public:
  LOWBIT_INLINE explicit VectorTable(const uint8_t* table) {
    for (size_t row = 0; row < 16; ++row) {
      rows_[row] = load_blocks([=](size_t) { return table + 16 * row; });
    }
  }

  template <uint8_t Rows = 16>
  LOWBIT_INLINE U8 find(U8 bytes, size_t first = 0) const {
    if constexpr (Rows == 1) {
      return shuffle_in_blocks(rows_[first], bytes & 15);
    } else {
      constexpr uint8_t kBit = Rows * 8;
      return (bytes & kBit) == kBit ? find<Rows / 2>(bytes, first + Rows / 2)
                                    : find<Rows / 2>(bytes, first);
    }
  }

 private:
  U8 rows_[16];
};

#endif

LOWBIT_INLINE void look_up(const uint8_t* input, uint8_t* output, size_t count,
                           const uint8_t* table) {
  size_t done = 0;
  // Sixteen shuffles for sixteen bytes would be no gain.
  if constexpr (kBytes > 16) {
    const VectorTable vectors(table);
    for (; done + kBytes <= count; done += kBytes) {
      store(output + done, vectors.find(load<U8>(input + done)));
    }
  }
  for (; done < count; ++done) output[done] = table[input[done]];
}

}  // namespace
}  // namespace lowbit::kernels
