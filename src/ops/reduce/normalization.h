// Layer, RMS, instance and group normalisation. The output may be the input's memory.
#pragma once

#include <memory>
#include <vector>

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

struct NormalizationSpec {
  DType type = DType::f32;  ///< f32 or f64.
  /// The axes from this one on are normalised together.
  int64_t axis = -1;
  /// `axis` is cut into this many equal parts, each normalised by itself.
  int64_t groups = 1;
  float epsilon = 0;
  bool centers = true;  ///< If not, the mean counts as zero.
  /// Two more outputs, in f32, receive each mean and each `1 / sqrt(variance + epsilon)`.
  bool writes_statistics = false;
  /// Both empty, or a value for each index of the last axis. Not for f64, nor with groups.
  std::vector<float> scale = {};
  std::vector<float> shift = {};
};

std::unique_ptr<Prepared> prepare_normalization(NormalizationSpec spec,
                                                const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
