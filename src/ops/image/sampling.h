// Reading a channels-last image at places that another input gives. Both are of `type`: f32 or f64.
#pragma once

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

struct GridSampleSpec {
  enum class Filter : uint8_t { linear, nearest, cubic };
  enum class Outside : uint8_t { zeros, border, reflection };

  Filter filter;
  Outside outside;
  bool align_corners;
};

/// The grid is [batch, spatial..., coordinates], with the last axis's coordinate first, each from
/// -1 to 1. There are one to three spatial axes. A NaN lies far before the image.
Step grid_sample_step(DType type, const GridSampleSpec& spec, const Shape& image, const Shape& grid,
                      const kernels::Table& table = kernels::active());

/// Each region is cut into `height` by `width` bins.
struct RegionBins {
  int64_t height;
  int64_t width;
  float scale;  ///< From a region's coordinates to the image's.
};

struct RoiAlignSpec {
  RegionBins bins;
  int64_t samples;  ///< Along each side of a bin; 0 for one a pixel.
  bool is_max;
  bool half_pixel;
};

/// The inputs are the image, the regions as rows (x1, y1, x2, y2), and their s64 batch indices.
Step roi_align_step(DType type, const RoiAlignSpec& spec, std::span<const Shape> inputs,
                    const kernels::Table& table = kernels::active());

/// The inputs are the image, and the regions as rows (batch index, x1, y1, x2, y2).
Step max_roi_pool_step(DType type, const RegionBins& bins, std::span<const Shape> inputs);

}  // namespace lowbit::ops
