// Checking encodings, and turning them into what kernels take. In formulas, `rne` rounds to the
// nearest integer with ties to even, and `zp` is a zero point.
#pragma once

#include <limits>
#include <string_view>

#include "kernels/byte_range.h"
#include "lowbit/quant_params.h"

namespace lowbit::ops {

/// A clamp in real units, such as a fused Relu or Clip.
struct Bounds {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
};

/// Throws if a bound is NaN or `min > max`.
void check_bounds(Bounds bounds);

/// Throws unless an integer encoding has a positive, finite scale and a zero point in range.
/// `role` names it in the message, as in "the input".
void check_encoding(const Encoding& encoding, std::string_view role);

inline QuantParams params_of(const Encoding& encoding) {
  return QuantParams::per_tensor(encoding.scale, encoding.zero_point);
}

/// XOR with this maps an 8-bit type onto u8 and keeps the order of its values.
constexpr uint8_t sign_flip(DType type) { return type == DType::s8 ? 0x80 : 0; }

/// The 8-bit range that gives the same as clamping to `bounds` and then quantizing.
kernels::ByteRange byte_range(const Encoding& encoding, Bounds bounds = {});

/// The factor of one operand of a quantized add, whose result is
/// `clamp(y_zp + rne(float(a - a_zp) * a_factor + float(b - b_zp) * b_factor))`, with both products
/// and the sum each rounded to f32.
inline float add_factor(const Encoding& operand, const Encoding& sum) {
  return operand.scale / sum.scale;
}

/// The factor of a quantized mean of `count` values, whose result is
/// `clamp(y_zp + rne(float(sum(x - x_zp)) * factor))`. For a sum, `count` is 1.
float mean_factor(const Encoding& input, const Encoding& output, double count);

}  // namespace lowbit::ops
