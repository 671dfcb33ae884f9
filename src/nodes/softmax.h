#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// The axes of Softmax and its relatives.
struct SoftmaxAxes {
  int64_t axis;
  bool flattens;  ///< Before opset 13, all axes from `axis` on count as one.
};

inline SoftmaxAxes read_softmax_axes(Attributes& attributes, int64_t opset) {
  return {attributes.integer("axis", opset < 13 ? 1 : -1), opset < 13};
}

NewOp softmax_op(int64_t axis, bool takes_log);

}  // namespace lowbit::nodes
