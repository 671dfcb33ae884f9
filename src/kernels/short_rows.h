// Rows that are too short to fill vectors go side by side, one to a lane. For kernel bodies only.
#pragma once

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

constexpr size_t kLongestShortRow = min<size_t>(2 * kLanes - 1, 24);

/// Many vectors' worth of rows, so that the single stores have landed before vectors read them.
struct ShortRows {
  static constexpr size_t kRows = 64;

  alignas(kBytes) float columns[kLongestShortRow][kRows];

  /// The lanes up to the end of the last vector repeat the last row.
  LOWBIT_INLINE void read(const float* from, size_t length, size_t rows) {
    for (size_t i = 0; i < length; ++i) {
      _Pragma("GCC unroll 4") for (size_t row = 0; row < rows; ++row) columns[i][row] =
          from[row * length + i];
      for (size_t row = rows; row % kLanes != 0; ++row) columns[i][row] = columns[i][rows - 1];
    }
  }

  LOWBIT_INLINE void write(float* to, size_t length, size_t rows) const {
    for (size_t i = 0; i < length; ++i) {
      _Pragma("GCC unroll 4") for (size_t row = 0; row < rows; ++row) to[row * length + i] =
          columns[i][row];
    }
  }
};

}  // namespace
}  // namespace lowbit::kernels
