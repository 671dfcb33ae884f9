// What convolutions and matrix products share: the meaning of their numbers, and the output stage.
#pragma once

#include <optional>
#include <vector>

#include "lowbit/tensor.h"
#include "ops/encoding.h"

namespace lowbit::ops {

/// What preparing takes for an output channel, beside its weights: sums, zero points and factors.
inline constexpr size_t kListBytesPerOutput = 64;

/// A second input of the output's shape, added to the finished product. The result is that of a
/// separate add, bit for bit: an 8-bit product is rounded and clamped first.
struct Residual {
  Encoding input;   ///< 8-bit if the product's output is; otherwise of the output's float type.
  Encoding output;  ///< The sum, likewise.
  Bounds bounds = {};
};

/// A float product takes f32 or f16 input and weights, and gives f32 or f16. An integer product
/// takes u8 or s8 input and weights, and gives u8 or s8 (requantized), s32 (the sums) or f32 or f16
/// (the sums times both scales).
struct ProductSpec {
  Encoding input;
  Encoding output;
  /// For integer weights; each list has one value, one a group, or one an output channel.
  std::vector<float> weight_scales = {1.0F};
  std::vector<int32_t> weight_zero_points = {0};
  /// One value an output channel: s32 in units of `input.scale * weight_scale`, or real values as
  /// f32 or f16.
  std::optional<Tensor> bias = {};
  /// f32 output only: one of each an output channel, or none. After the bias the result is
  /// multiplied by the first, rounded, and added to the second.
  std::vector<float> scales = {};
  std::vector<float> shifts = {};
  /// In real units; for s32 output, in units of the sums.
  Bounds bounds = {};
  /// s32 output only: give `sum(x * w)`, with no zero point subtracted. Padding is still the
  /// input's zero point.
  bool plain_sums = false;
  std::optional<Residual> residual = {};
};

}  // namespace lowbit::ops
