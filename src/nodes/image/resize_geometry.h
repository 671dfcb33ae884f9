// The size of each axis that Resize gives, and where each of its indices lies on the input's axis.
#pragma once

#include "nodes/checks.h"

namespace lowbit::nodes {

/// How an index of the output maps to a position on the input.
enum class Mapping : uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

enum class AspectPolicy : uint8_t { stretch, not_larger, not_smaller };

/// Each list has an entry for each of `axes`, or two in `region`, or is empty.
struct ResizeRequest {
  Ints axes;
  std::vector<double> region;
  std::vector<float> scales;
  Ints sizes;
  AspectPolicy policy;
};

struct ResizedAxis {
  int64_t input;
  int64_t output;
  // The scale is a fraction, so that one that comes from sizes is exact.
  double numerator = 1;
  double denominator = 1;
  double start = 0;
  double end = 1;

  bool is_unchanged() const {
    return input == output && numerator == denominator && start == 0 && end == 1;
  }
  /// NaN outside the input, when cropping.
  double position(Mapping mapping, int64_t index) const;
};

/// One for each axis of `input`. An output size that depends on an unknown size is `kUnknown`.
std::vector<ResizedAxis> resize_axes(const Shape& input, const ResizeRequest& request);

}  // namespace lowbit::nodes
