// Operators that work along axes: reductions, rankings, softmax and normalisation.
#pragma once

#include "nodes/checks.h"
#include "ops/fallback/reduction.h"
#include "ops/reduce/normalization.h"

namespace lowbit::nodes {

/// What an empty list of axes stands for.
enum class NoAxes : uint8_t { all, none, spatial };

struct ReductionForm {
  ops::Accumulation function;
  bool keep_dims;
  NoAxes no_axes;
};
/// Its inputs are the data, and perhaps the axes.
NewOp reduction_op(const ReductionForm& form);
/// Absent unless `node` is such a reduction.
std::optional<ReductionForm> reduction_form(const Node* node);
/// Its inputs are the data and the axis. An exclusive total leaves out the element at its place.
NewOp running_total_op(ops::Accumulation function, bool is_exclusive, bool is_reversed);

struct ExtremeIndexOptions {
  int64_t axis;
  bool seeks_greatest;
  bool keep_dims;
  bool takes_last;  ///< Of equal elements.
};
NewOp extreme_index_op(const ExtremeIndexOptions& options);
/// Its inputs are the data and the count, and its outputs the sorted values and their indices.
NewOp top_k_op(int64_t axis, bool seeks_greatest);

/// Its outputs are those of `ops::unique_slices`, for an input of this type.
NewOp unique_op(const TensorType& input, std::optional<int64_t> axis, bool is_sorted);

struct SoftmaxAxes {
  int64_t axis;
  bool flattens = false;  ///< All axes from `axis` on count as one.
};
NewOp softmax_op(SoftmaxAxes axes, bool takes_log);
NewOp hardmax_op(SoftmaxAxes axes);

/// The spec's type is taken from the input. Passes fuse a scale and a shift that follow.
NewOp normalization_op(ops::NormalizationSpec spec);

/// `normalized * scale + shift`; the shift may be null.
Value* scale_and_shift(Builder& g, Value* normalized, Value* scale, Value* shift);

Shape reduced_shape(const Shape& input, const std::vector<bool>& reduced, bool keep_dims);

/// The order of the axes that remain once `dropped`, which count from 0, are gone; renumbered.
AxisOrder order_without(const AxisOrder& order, const Ints& dropped);

}  // namespace lowbit::nodes
