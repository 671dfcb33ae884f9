// Moves of fewer than eight bytes, for instruction sets without masked loads and stores of bytes.
#pragma once

#include "simd/types.h"

namespace lowbit::simd {
namespace {

LOWBIT_INLINE uint64_t load_below_8(const uint8_t* from, size_t count) {
  uint64_t bits = 0;
  if ((count & 1) != 0) bits = from[count - 1];
  if ((count & 2) != 0) bits = bits << 16 | load<uint16_t>(from + (count & 4));
  if ((count & 4) != 0) bits = bits << 32 | load<uint32_t>(from);
  return bits;
}

LOWBIT_INLINE void store_below_8(uint8_t* to, uint64_t bits, size_t count) {
  if ((count & 4) != 0) {
    store(to, static_cast<uint32_t>(bits));
    bits >>= 32;
  }
  if ((count & 2) != 0) {
    store(to + (count & 4), static_cast<uint16_t>(bits));
    bits >>= 16;
  }
  if ((count & 1) != 0) to[count - 1] = static_cast<uint8_t>(bits);
}

}  // namespace
}  // namespace lowbit::simd
