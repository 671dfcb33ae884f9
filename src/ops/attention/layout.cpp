#include "ops/attention/layout.h"

#include <algorithm>
#include <cmath>

#include "tensor/shape.h"
#include "tensor/strided.h"

namespace lowbit::ops {
namespace {

struct View {
  Shape shape;
  Strides strides;

  /// Counts from the end, where 1 is the last axis.
  int64_t size(size_t back) const { return shape[shape.size() - back]; }
};

View view_of(const Shape& stored, const std::vector<int>& order = {}) {
  const Strides strides = row_major_strides(stored);
  if (order.empty()) return {stored, strides};
  const std::vector<int> checked = normalize_order(order, stored.size());
  return {permuted(stored, checked), permuted(strides, checked)};
}

// The last unit axis, that of the heads, advances by `shared_heads` of the view's.
AttentionOperand operand_of(const View& view, size_t rank, size_t shared_heads) {
  std::vector<size_t> strides(rank - view.shape.size());
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    strides.push_back(view.shape[axis] == 1 ? 0 : static_cast<size_t>(view.strides[axis]));
  }
  AttentionOperand operand{
      {strides.begin(), strides.end() - 2}, 0, strides[rank - 2], strides[rank - 1]};
  if (shared_heads > 1) {
    operand.head_stride = operand.unit_strides.back();
    operand.unit_strides.back() *= shared_heads;
  }
  return operand;
}

Shape broadcast_scores(const std::vector<View>& views) {
  Shape scores = views[0].shape;
  scores.back() = views[1].size(2);
  for (size_t i = 1; i < views.size(); ++i) {
    Shape shape = views[i].shape;
    if (i < 3) std::fill(shape.end() - 2, shape.end(), 1);
    scores = broadcast_shapes(scores, shape);
  }
  return scores;
}

Shape scores_of_heads(const std::vector<View>& views) {
  const Shape& q = views[0].shape;
  const Shape& k = views[1].shape;
  const Shape& v = views[2].shape;
  require(q.size() == 4 && k.size() == 4 && v.size() == 4 && k[0] == q[0] && v[0] == q[0] &&
              k[1] == v[1] && (k[1] == 0 ? q[1] == 0 : q[1] % k[1] == 0),
          "the batches and heads of the queries ", q, ", keys ", k, " and values ", v,
          " do not match");
  const Shape scores = {q[0], q[1], q[2], k[2]};
  for (size_t i = 3; i < views.size(); ++i) {
    Shape mask = views[i].shape;
    if (!mask.empty()) mask.back() = std::max(mask.back(), k[2]);
    require(broadcast_shapes(scores, mask) == scores, "a mask has shape ", views[i].shape,
            ", but the scores have ", scores);
  }
  return scores;
}

}  // namespace

AttentionLayout::AttentionLayout(const AttentionSpec& spec, std::span<const Shape> shapes) {
  std::vector<View> views;
  for (size_t i = 0; i < 3; ++i) {
    require(shapes[i].size() >= 2, "an input has shape ", shapes[i], ", but needs two axes");
    views.push_back(view_of(shapes[i], spec.input_orders[i]));
  }
  for (const Shape& mask : shapes.subspan(3, spec.masks.size())) views.push_back(view_of(mask));
  const Shape scores = spec.has_heads ? scores_of_heads(views) : broadcast_scores(views);
  const size_t rank = scores.size();
  require(views[0].size(1) == views[1].size(1), "the queries have ", views[0].size(1),
          " channels, but the keys have ", views[1].size(1));
  require(views[2].size(2) == scores.back(), "there are ", scores.back(), " keys, but ",
          views[2].size(2), " values");

  units.assign(scores.begin(), scores.end() - 2);
  queries = static_cast<size_t>(scores[rank - 2]);
  unmasked_keys = keys = static_cast<size_t>(scores.back());
  depth = static_cast<size_t>(views[0].size(1));
  value_size = static_cast<size_t>(views[2].size(1));
  // With no depth the scores are 0, which an infinite scale would make NaN.
  const auto terms = static_cast<double>(std::max<size_t>(depth, 1));
  scale = spec.scale ? double{*spec.scale} : 1 / std::sqrt(terms);
  if (spec.has_heads && units[1] > 0) {
    shared_heads = static_cast<size_t>(units[1] / views[1].shape[1]);
    units[1] = views[1].shape[1];
  }
  for (size_t i = 0; i < views.size(); ++i) {
    inputs.push_back(operand_of(views[i], rank, i == 1 || i == 2 ? 1 : shared_heads));
    if (spec.has_heads && i >= 3 && !views[i].shape.empty()) {
      unmasked_keys = std::min(unmasked_keys, static_cast<size_t>(views[i].size(1)));
      require(spec.pads_masks || unmasked_keys == keys, "a mask covers ", unmasked_keys,
              " keys, but there are ", keys);
    }
  }
  if (spec.has_sinks) {
    inputs.push_back(operand_of(view_of({scores[1], 1, 1}), rank, shared_heads));
  }
  for (const Shape& list : shapes.subspan(inputs.size())) {
    const int64_t count = element_count(list);
    require(count == 1 || count == scores[0], "there are ", count,
            " sequence lengths for a batch of ", scores[0]);
    inputs.push_back(operand_of(view_of({count, 1, 1, 1}), rank, 1));
  }
  if (spec.has_key_counts) key_counts = static_cast<size_t>(element_count(shapes.back()));

  output_shape = scores;
  if (spec.result == AttentionResult::values) output_shape.back() = views[2].size(1);
  if (!spec.output_order.empty()) {
    output_shape = permuted(output_shape, normalize_order(spec.output_order, rank));
  }
  output = operand_of(view_of(output_shape, inverse_order(spec.output_order)), rank, shared_heads);
}

void AttentionLayout::check_key_counts(const Buffers& buffers) const {
  const auto* counts = static_cast<const int64_t*>(buffers.inputs[inputs.size() - 1]);
  for (const int64_t count : std::span(counts, key_counts)) {
    require(static_cast<uint64_t>(count) <= keys, "a sequence length is ", count,
            ", but there are ", keys, " keys");
  }
}

size_t AttentionLayout::unit_offset(const AttentionOperand& operand, size_t unit) const {
  size_t offset = 0;
  for (size_t axis = units.size(); axis-- > 0;) {
    const auto size = static_cast<size_t>(units[axis]);
    offset += unit % size * operand.unit_strides[axis];
    unit /= size;
  }
  return offset;
}

}  // namespace lowbit::ops
