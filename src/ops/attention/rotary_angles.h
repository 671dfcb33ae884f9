// The cosines and sines of a rotary embedding, computed for just the positions of a step.
#pragma once

#include <vector>

#include "ops/step.h"

namespace lowbit::ops {

struct RotaryFrequencies {
  std::vector<double> usual;  ///< For each pair of channels, in radians a position.
  /// Empty, or as many for a long sequence.
  std::vector<double> long_range = {};
  double magnitude = 1;
};

/// The inputs are s64 positions, and a boolean for each that says if its sequence is long. Both
/// outputs add an axis of pairs. They are computed in f64 and rounded once.
Step rotary_angles_step(const RotaryFrequencies& frequencies, std::span<const Shape> inputs);

}  // namespace lowbit::ops
