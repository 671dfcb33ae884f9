// Pooling, resizing and sampling images, and what detectors do with their boxes.
#pragma once

#include "nodes/image/resize_geometry.h"
#include "ops/conv/window.h"
#include "ops/image/response_normalization.h"
#include "ops/image/sampling.h"

namespace lowbit::nodes {

/// Both take [batch, spatial..., channels].
NewOp max_pool_op(ops::Window window);
NewOp average_pool_op(ops::Window window, bool count_include_pad);

enum class ResizeMode : uint8_t { nearest, linear, cubic };

/// The last rounds up when shrinking, and otherwise down.
enum class Rounding : uint8_t { prefer_floor, prefer_ceil, floor, ceil, by_direction };

struct ResizeOptions {
  ResizeMode mode;
  Mapping mapping = Mapping::asymmetric;
  Rounding rounding = Rounding::by_direction;
  AspectPolicy policy = AspectPolicy::stretch;
  std::optional<Tensor> axes = {};
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_coefficient = 0;
  float extrapolation = 0;
};
/// Its inputs are the data, the region, the scales and the sizes; it needs one of the last two.
NewOp resize_op(const ResizeOptions& options);

/// These take a channels-last image in f32 or f64, and a grid or regions of that type. Aligned
/// regions also need the index of each one's image, in s64.
NewOp grid_sample_op(const ops::GridSampleSpec& spec);
NewOp roi_align_op(const ops::RoiAlignSpec& spec);
NewOp max_roi_pool_op(const ops::RegionBins& bins);

/// Its inputs are the boxes and the scores; then perhaps the most boxes of a class, the most
/// overlap and the least score. A centred box is given by its middle and its size.
NewOp suppression_op(bool is_centered);

/// Along axis 1.
NewOp response_normalization_op(const ops::ResponseSpec& spec);

}  // namespace lowbit::nodes
