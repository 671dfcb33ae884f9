// Observing a value over many samples in constant memory, and choosing its 8-bit range.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "lowbit/quant_params.h"

namespace lowbit::calibration {

/// The bins' width is a power of two, and doubles when larger elements arrive. No count is ever
/// split, so the result does not depend on the order of the elements.
class Histogram {
 public:
  /// Infinities and NaNs are left out, and so are zeros, which every encoding holds exactly.
  void add(std::span<const float> elements);

  /// The encoding with the least error on what was added: u8, or if `symmetric`, s8 with a zero
  /// point of 0. Its scale is positive even if nothing was.
  Encoding best_encoding(bool symmetric) const;

 private:
  static constexpr size_t kBins = 4096;
  static constexpr int kLeastExponent = -80;

  void widen(int exponent);

  /// Magnitudes, of the positive elements and then of the negative ones.
  std::array<std::vector<int64_t>, 2> counts_ = {std::vector<int64_t>(kBins),
                                                 std::vector<int64_t>(kBins)};
  std::array<float, 2> largest_ = {};
  /// A bin is 2 to this power wide.
  int exponent_ = kLeastExponent;
};

}  // namespace lowbit::calibration
