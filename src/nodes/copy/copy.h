// Operators that only copy elements, give them another shape, or make them from a few numbers.
// Each comment lists the node's inputs. Axes may be negative, and then count from the end.
#pragma once

#include "nodes/checks.h"
#include "ops/copy/indexing.h"

namespace lowbit::nodes {

// Views, which copy nothing.

/// The data and its new shape, in which -1 takes what is left. A 0 keeps that size of the data,
/// unless `allow_zero`.
NewOp reshape_op(bool allow_zero = false);
/// The data, as a matrix whose rows are the axes before `axis`.
NewOp flatten_op(int64_t axis);
/// The data and the axes to remove; without those, all of size 1.
NewOp squeeze_op();
/// The data and the axes to add.
NewOp unsqueeze_op();
/// The data, a ratio and a flag for training. It refuses to drop anything.
NewOp dropout_op();

// Transposes, and the channels-last form in which convolutions and pools run.

NewOp transpose_op(AxisOrder order);
NewOp reverse_axes_op();
/// For an order that depends on the input's rank, which may be unknown until the model runs.
using OrderRule = std::function<AxisOrder(size_t rank)>;
NewOp transpose_by(OrderRule rule);
/// The order of `node`, if it is a transpose of a known rank.
std::optional<AxisOrder> transpose_order(const Node* node);

AxisOrder identity_order(size_t rank);
/// The order that turns [batch, spatial..., channels] into [batch, channels, spatial...].
AxisOrder channels_first_order(size_t rank);
/// Both work for any rank. The layout pass cancels the pairs that meet.
Value* to_channels_last(Builder& g, Value* value);
Value* to_channels_first(Builder& g, Value* value);

// Joining, cutting and repeating.

NewOp concat_op(int64_t axis);
/// The data, the starts and the ends; then perhaps the axes and the steps.
NewOp slice_op();
/// The data and a shape to broadcast it against.
NewOp expand_op();
/// The data and how often each axis repeats.
NewOp tile_op();

struct SplitOptions {
  int64_t axis;
  size_t parts;
  bool may_be_uneven;  ///< Without lengths, the last part may be shorter.
};
/// `lengths` may be null.
std::vector<Value*> split(Builder& g, Value* input, Value* lengths, const SplitOptions& options);

/// Moves between channels and square blocks of pixels, in [batch, channels, height, width].
struct BlockShuffleOptions {
  int64_t block;
  bool channels_lead;  ///< Among the many channels, a block's pixels lie side by side.
  bool to_space;
};
NewOp block_shuffle_op(const BlockShuffleOptions& options);

/// With `centered`, the pads are the sizes to reach by padding or cropping both ends alike.
enum class PadMode : uint8_t { constant, reflect, edge, wrap, centered };
/// The data, and the cells before each axis and then those after; then perhaps the constant and the
/// axes.
NewOp pad_op(PadMode mode);
/// Those cells, if `node` only pads with what is zero to a reader of `encoding`.
std::optional<Ints> zero_padding(const Node* node, const Encoding& encoding);

// Indexing.

/// The data and the indices.
NewOp gather_op(int64_t axis);
/// Absent unless `node` is such a gather.
std::optional<int64_t> gather_axis(const Node* node);

struct IndexForm {
  /// Each row of the indices names a slice. Otherwise each index names an element along `axis`.
  bool names_slices;
  int64_t axis;  ///< For slices, the number of batch axes.
};
/// The data and the indices.
NewOp gather_items_op(IndexForm form);
Value* scatter(Builder& g, Value* data, Value* indices, Value* updates, IndexForm form,
               ops::Combine combine);
/// Booleans. It gives the coordinates of the true ones, as [rank, count].
NewOp non_zero_op();

/// Matrices, and perhaps the diagonal from which on they are kept.
NewOp triangle_op(bool is_upper);
/// The data and each sequence's length.
NewOp reverse_sequences_op(bool batch_leads);
/// A cache and its update; then perhaps where each item of the batch writes.
NewOp cache_update_op(int64_t axis, bool is_circular);

// Tensors that a few numbers describe.

/// The data. They give its sizes from `start` up to `end`, and the number of its elements.
NewOp shape_op(int64_t start = 0, int64_t end = INT64_MAX);
NewOp size_op();
/// The shape to fill.
NewOp fill_op(const Tensor& element);
/// Any value of the result's shape.
NewOp ones_like_op(DType type);
NewOp eye_like_op(DType type, int64_t diagonal);
/// The start, the limit and the step.
NewOp range_op();
/// s64 indices, the depth, and the pair of values for off and on.
NewOp one_hot_op(int64_t axis);

}  // namespace lowbit::nodes
