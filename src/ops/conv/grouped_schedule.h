// Runs kernels/grouped over one input shape. A task is one box of pixels times one chunk of
// channels.
#pragma once

#include "kernels/grouped/grouped.h"
#include "ops/conv/layer.h"

namespace lowbit::ops {

/// A view of a layer's packed weights.
struct GroupedWeights {
  const kernels::GroupedKernels& kernel;
  size_t rounds;
  size_t passes;  ///< Over the window, each with its own weights.
  const std::byte* packed;
  size_t chunk_bytes;
  const int32_t* initial_sums;
};

Step grouped_step(const Layer& layer, const GroupedWeights& weights,
                  const WindowGeometry& geometry);

}  // namespace lowbit::ops
