// Floats of 8 and 4 bits, as ONNX and the OCP's microscaling formats define them. An element's code
// is its bits.
#pragma once

#include <cstdint>

#include "lowbit/dtype.h"

namespace lowbit {

struct MinifloatRounding {
  enum class Direction : uint8_t { up, down, nearest };

  /// A value beyond the range becomes the largest one, and not an infinity or NaN.
  bool saturates = true;
  /// For f8e8m0, whose values are powers of two. The other types round to nearest, ties to even.
  Direction direction = Direction::up;
};

/// Exact.
float from_minifloat(DType type, uint8_t code);

/// f4e2m1 has neither infinities nor NaN: it always saturates, and NaN becomes a zero. f8e8m0 has
/// no sign and no zero, for which it gives its least value.
uint8_t to_minifloat(DType type, double value, MinifloatRounding rounding = {});

}  // namespace lowbit
