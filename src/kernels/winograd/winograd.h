// The input and output transforms of Winograd's F(m x m, 3 x 3), for m = 2 and 4. A tile of m x m
// outputs takes (m + 2)^2 multiplications for each pair of channels, in place of 9 m^2. Channels
// lie along the vector lanes, so every back end does the same operations on each value.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lowbit::kernels {

/// In floats, F(4, 3) interpolates at 0, these two, their negatives and infinity. Their powers are
/// exact in f32, and they lose fewer bits than 1 and 2, which the integer form uses. F(2, 3) uses
/// 0, 1, -1 and infinity.
inline constexpr float kNearPoint = 0.625F;
inline constexpr float kFarPoint = 1.5F;

/// Channels are read and written in whole vectors of the wider side. Strides count bytes, and
/// positions run column by column.
struct WinogradTransforms {
  /// From the tile's (m + 2)^2 input pixels to as many positions: f32 to f32, or u8 to s16.
  void (*transform_input)(const std::byte* from, size_t row_stride, size_t pixel_stride,
                          size_t channels, std::byte* to, size_t position_stride);
  /// From the positions' 32-bit products to the sums of the tile's m^2 pixels. Integer products
  /// carry the filters' factor of 4 or 576, which is divided out before `initial_sums` are added.
  /// Returns false if some float may not be finite.
  bool (*transform_output)(const std::byte* from, size_t position_stride, size_t channels,
                           const int32_t* initial_sums, std::byte* to, size_t pixel_stride);
};

/// Two factors for each channel, none negative. The strong ones are finite and not zero.
struct ChannelGains {
  const float* strong;
  const float* weak;
  size_t channels;
};

/// How large some float pixels are.
struct Levels {
  float peak;   ///< The largest `|x| * strong` of all; infinite if any is NaN.
  float floor;  ///< The least, over the pixels, of a pixel's largest `|x| * weak`.
};

/// A row of squares of 2 x 2 pixels. Square `i` has the pixels at the byte offsets `columns[2 * i]`
/// and `columns[2 * i + 1]` of both rows.
struct PixelSquares {
  const std::byte* upper;
  const std::byte* lower;
  const size_t* columns;
  size_t count;
};

/// One of these serves floats and one integers.
struct WinogradKernels {
  WinogradTransforms two;
  WinogradTransforms four;
  /// Gives the levels of each square. Null for integers.
  void (*measure)(const PixelSquares& squares, const ChannelGains& gains, Levels* levels);
};

}  // namespace lowbit::kernels
