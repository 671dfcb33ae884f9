#pragma once

#include <cstdint>

namespace lowbit::kernels {

/// How a kernel writes 8-bit results: `clamp(zero_point + rne(value), min, max) ^ flip`. An s8
/// result is computed as u8, with 128 added to all three, and `flip` is then 0x80.
struct ByteRange {
  uint8_t zero_point;
  uint8_t min;
  uint8_t max;
  uint8_t flip;
};

}  // namespace lowbit::kernels
