// Runs a chain of layers a few rows of the image at a time, so that the tensors between them never
// leave the second-level cache. Each row is computed by its layer's own algorithm from the same
// inputs, so the results are those of the layers in turn, bit for bit.
#pragma once

#include <functional>
#include <vector>

#include "ops/conv/window.h"
#include "ops/step.h"

namespace lowbit::ops {

/// How a step on channels-last images computes some of its rows.
struct RowRule {
  WindowGeometry geometry;
  int64_t granule;  ///< Strips start at multiples of this many output rows.
  /// The step for a geometry that differs in its batch and height.
  std::function<Step(const WindowGeometry&)> reshape;
};

/// The rule of an operator that keeps the shape of `images` and treats each pixel alone.
std::shared_ptr<const RowRule> pixel_rule(const Shape& images,
                                          std::function<Step(const Shape&)> bind);

struct ChainLink {
  Step step;
  DType output_type;
  /// It has a `pixel_rule`, and may write over its input.
  bool is_in_place = false;
};

/// What a thread's buffers aim for, beside the weights and the streams of input and output.
inline constexpr size_t kStripBufferBytes = size_t{512} << 10;

/// Each link reads the output of the one before it. The last may also read a residual, which is the
/// result's second input. Links that are small, or lack a RowRule, simply run in turn.
Step chain_by_strips(DType input_type, const std::vector<ChainLink>& chain,
                     size_t buffer_bytes = kStripBufferBytes);

}  // namespace lowbit::ops
