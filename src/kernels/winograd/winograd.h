// The input and output transforms of Winograd's F(m x m, 3 x 3), for m = 2 and 4. A tile of m x m
// outputs takes (m + 2)^2 multiplications for each pair of channels, in place of 9 m^2. Channels
// lie along the vector lanes, so every back end does the same operations on each value.
#pragma once

#include <cstddef>

namespace lowbit::kernels {

/// F(4, 3) interpolates at 0, these two, their negatives and infinity. Their powers are exact in
/// f32, and they lose fewer bits than the usual 1 and 2. F(2, 3) uses 0, 1, -1 and infinity.
inline constexpr float kNearPoint = 0.625F;
inline constexpr float kFarPoint = 1.5F;

/// Channels are read and written in whole vectors. Strides count floats.
struct WinogradTransforms {
  /// `to[position * position_stride + channel]` from the tile's (m + 2)^2 input pixels.
  /// Positions run column by column.
  void (*transform_input)(const float* from, size_t row_stride, size_t pixel_stride,
                          size_t channels, float* to, size_t position_stride);
  /// `to[pixel * pixel_stride + channel]` for the tile's m^2 pixels. Returns false if some result
  /// may not be finite.
  bool (*transform_output)(const float* from, size_t position_stride, size_t channels, float* to,
                           size_t pixel_stride);
};

struct WinogradKernels {
  WinogradTransforms two;
  WinogradTransforms four;
};

}  // namespace lowbit::kernels
