// Runs a dense 3x3 layer by Winograd's method over one input shape: transform each tile of the
// input, multiply by the transformed filters with one GEMM for each position of a tile, and
// transform back. Tiles start at the image's corner, however the work is split.
#pragma once

#include <utility>

#include "kernels/winograd/winograd.h"
#include "ops/conv/layer.h"
#include "ops/conv/winograd_guard.h"
#include "ops/matmul/panels.h"

namespace lowbit::ops {

/// Transformed filters, packed for the GEMM.
struct WinogradWeights {
  /// Leaves `packed` to the caller: `panels` packs it from [output][position][step], and a step is
  /// one f32 or two s16.
  WinogradWeights(const Layer& layer, size_t tile_size);

  size_t tile;
  size_t positions;
  size_t steps;
  PanelLayout panels;
  WeightBuffer packed;
};

/// The plain filters as the GEMM packs them. They compute the float tiles that `guard` does not
/// pass, and the results that are not finite.
struct DirectWeights {
  DirectWeights(const Layer& layer, const Tensor& filters, WinogradGuard tile_guard)
      : panels(layer.shape, 3, filters.dtype(), layer.table.gemm),
        packed(panels.pack(filters)),
        guard(std::move(tile_guard)) {}

  PanelLayout panels;
  WeightBuffer packed;
  WinogradGuard guard;
};

/// Whether the layer is 3x3, without stride or dilation.
bool has_winograd_window(const Layer& layer);
inline bool suits_winograd(const Layer& layer) {
  return layer.shape.groups == 1 && has_winograd_window(layer);
}

/// A geometry whose windows are the inputs of the tiles.
WindowGeometry in_tiles(WindowGeometry geometry, size_t tile);

/// The tiles of one image, from the layer's hint or else from a usual size.
double expected_tiles(const Layer& layer, size_t tile);

/// `direct` is for floats only. The step refers to all its arguments but the geometry.
Step winograd_step(const Layer& layer, const WinogradWeights& weights, const DirectWeights* direct,
                   const WindowGeometry& geometry);

}  // namespace lowbit::ops
