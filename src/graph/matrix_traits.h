// Traits for the passes that give matrix products and tables their low-bit forms.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace lowbit::graph {

struct MatrixOperands {
  Value* data;
  Value* weights;
  bool is_transposed;  ///< The weights are [..., outputs, depth].
  /// Null if left out, or if the data's is in the encoding of its edge.
  Value* data_zero_point;
  Value* weight_zero_point;
};

/// NumPy's `matmul` of floats, or of 8-bit integers into s32.
struct MultipliesMatrices {
  /// Absent if the node does more, such as add a bias.
  virtual std::optional<MatrixOperands> matrix_operands(const Node& node) const = 0;
  /// Adapts to a second input whose last two axes are swapped, or declines.
  virtual bool absorb_transpose(const Node& node) = 0;
};

/// How DequantizeLinear spreads its scales and zero points, if there are several.
struct Spread {
  int64_t axis = 1;
  int64_t block_size = 0;
};

struct DequantizesBySpread {
  virtual Spread spread() const = 0;
};

/// ONNX's Gather.
struct Gathers {
  virtual int64_t gather_axis() const = 0;
};

}  // namespace lowbit::graph
