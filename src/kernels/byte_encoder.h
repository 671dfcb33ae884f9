// Rounding and clamping floats to bytes, which ends every kernel with an 8-bit result. For kernel
// bodies only.
#pragma once

#include "kernels/body.h"
#include "kernels/byte_range.h"

namespace lowbit::kernels {
namespace {

class ByteEncoder {
 public:
  LOWBIT_INLINE explicit ByteEncoder(ByteRange range)
      : zero_point_(splat(static_cast<int16_t>(range.zero_point))),
        min_(splat(range.min)),
        max_(splat(range.max)),
        flip_(splat(range.flip)) {}

  /// Rounds four vectors to one of bytes. Any size saturates; NaN gives the lower bound.
  LOWBIT_INLINE U8 operator()(F32 a, F32 b, F32 c, F32 d) const {
    const F32 cap = splat(512.0F);
    return from_rounded(round_to_int(min(cap, a)), round_to_int(min(cap, b)),
                        round_to_int(min(cap, c)), round_to_int(min(cap, d)));
  }

  LOWBIT_INLINE U8 from_rounded(I32 a, I32 b, I32 c, I32 d) const {
    return min(max(narrow(a, b, c, d, zero_point_), min_), max_) ^ flip_;
  }

 private:
  I16 zero_point_;
  U8 min_;
  U8 max_;
  U8 flip_;
};

}  // namespace
}  // namespace lowbit::kernels
