// Decides which tiles of a float layer Winograd's method may take.
//
// The transforms mix a tile's pixels, so each output gets rounding errors in proportion to the
// largest product anywhere in the tile. That is harmless if every pixel holds a product of a
// similar size for every filter. The weights give each input channel a strong and a weak gain, from
// the filters that read it most and least, and a tile passes if its largest strong product is not
// far above each pixel's largest weak one. Only products and comparisons decide, so the choice is
// the same everywhere.
#pragma once

#include <optional>
#include <vector>

#include "kernels/winograd/winograd.h"
#include "lowbit/tensor.h"

namespace lowbit::ops {

class WinogradGuard {
 public:
  /// From 3x3 float filters of any strides. Empty if hardly a tile would pass, as with filters that
  /// are mostly zeros, or if the weights may overflow in their transform.
  static std::optional<WinogradGuard> for_filters(const Tensor& filters);

  kernels::ChannelGains gains() const { return {strong_.data(), weak_.data(), strong_.size()}; }
  bool passes(kernels::Levels tile) const;

 private:
  explicit WinogradGuard(size_t channels);
  /// The strong gains, the weak ones and the ratio, or nothing.
  static std::vector<float> measure(const Tensor& filters);
  bool add_filters(const Tensor& filters);
  void scale_gains();
  float usual_spread() const;

  std::vector<float> strong_;
  std::vector<float> weak_;
  float most_ratio_ = 0;
};

}  // namespace lowbit::ops
