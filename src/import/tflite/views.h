// Seeing through reshapes. TFLite's kernels want certain ranks, so converters put reshapes in the
// middle of attention, normalisation and residuals, where they would hide those from the passes.
// Where shapes are known, an operator can instead work on the value before the reshape, and reshape
// its result; most such reshapes then cancel.
#pragma once

#include <functional>
#include <unordered_map>

#include "graph/builder.h"

namespace lowbit::tflite {

inline bool has_known_shape(const graph::Value* value) {
  return value->type.size() != graph::kUnknown;
}

class Views {
 public:
  using Operands = std::vector<graph::Value*>;

  /// The value that `value` is a reshape of, or else itself.
  graph::Value* source(graph::Value* value) const;
  /// `value` under another shape. Both are fully known.
  graph::Value* reshaped(graph::Builder& g, graph::Value* value, const Shape& shape);
  /// What to use for `view`, the output of a node that only changes its first input's shape.
  graph::Value* simplified(graph::Builder& g, graph::Value* view);

  /// Calls an elementwise `formula`, on the operands' sources where that gives the same elements.
  /// A sum may be a residual, which needs the shape of the product that it follows.
  graph::Value* elementwise(graph::Builder& g, Operands operands, bool is_sum,
                            const std::function<graph::Value*(const Operands&)>& formula);

 private:
  std::optional<Shape> working_shape(const Operands& operands, int64_t size, bool is_sum) const;

  std::unordered_map<const graph::Value*, graph::Value*> sources_;
};

}  // namespace lowbit::tflite
