// What the operators that work along axes share.
#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

Shape reduced_shape(const Shape& input, const std::vector<bool>& reduced, bool keep_dims);

/// The order of the axes that remain once `dropped`, which count from 0, are gone; renumbered.
AxisOrder order_without(const AxisOrder& order, const Ints& dropped);

/// The axes of Softmax and its relatives.
struct SoftmaxAxes {
  int64_t axis;
  bool flattens;  ///< Before opset 13, all axes from `axis` on count as one.
};

inline SoftmaxAxes read_softmax_axes(Attributes& attributes, int64_t opset) {
  return {attributes.integer("axis", opset < 13 ? 1 : -1), opset < 13};
}

}  // namespace lowbit::nodes
