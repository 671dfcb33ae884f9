// Operators that slice, gather or scatter.
#include <algorithm>
#include <limits>

#include "builder/terms.h"
#include "graph/shape_limits.h"
#include "import/tflite/operators/operators.h"
#include "import/tflite/operators/weights.h"
#include "nodes/copy/slice_update.h"
#include "tensor/strided.h"

namespace lowbit::tflite {
namespace {

constexpr IndexForm kSlices = {.names_slices = true, .axis = 0};

// A size of -1 reaches the end.
void import_slice(Operation& op) {
  Value* starts = op.list(1);
  Value* sizes = op.list(2);
  Value* ends = where(op, with_number(op, BinaryFunction::less, sizes, 0), list_of(op, {INT64_MAX}),
                      plus(op, starts, sizes));
  op.set(op.add(slice_op(), {op.stored(0), starts, settled(ends)}));
}

// Each entry of the lists is one item of a NumPy index, and each mask has a bit for each entry.
void import_strided_slice(Operation& op) {
  enum { kOpenBegin, kOpenEnd, kEllipsis, kNewAxis, kShrink, kEndIsLength };
  const auto has = [&](int mask, int64_t entry) {
    return (op.options.integer(mask) >> entry & 1) != 0;
  };
  const Ints strides = op.integers(3);
  check_rank(strides.size());
  Ints added;
  Ints dropped;
  Ints axes;
  Ints steps;
  std::vector<Value*> starts;
  std::vector<Value*> ends;
  bool is_after_ellipsis = false;
  for (int64_t entry = 0; entry < std::ssize(strides); ++entry) {
    const int64_t axis = is_after_ellipsis ? entry - std::ssize(strides) : entry;
    const int64_t step = has(kShrink, entry) ? 1 : strides[static_cast<size_t>(entry)];
    is_after_ellipsis |= has(kEllipsis, entry);
    if (has(kEllipsis, entry)) continue;
    if (has(kNewAxis, entry)) {
      added.push_back(axis);
      continue;
    }
    if (has(kOpenBegin, entry) && has(kOpenEnd, entry) && step == 1 && !has(kShrink, entry))
      continue;
    const auto item = [&](size_t input) { return slice(op, op.list(input), 0, entry, entry + 1); };
    Value* start = has(kOpenBegin, entry) ? list_of(op, {step > 0 ? 0 : INT64_MAX}) : item(1);
    Value* end = list_of(op, {step > 0 ? INT64_MAX : INT64_MIN});
    if (has(kShrink, entry)) {
      dropped.push_back(axis);
      end = where(op, with_number(op, BinaryFunction::equal, start, -1), end,
                  with_number(op, BinaryFunction::add, start, 1));
    } else if (!has(kOpenEnd, entry)) {
      end = op.options.flag(kEndIsLength) ? plus(op, item(1), item(2)) : item(2);
    }
    axes.push_back(axis);
    steps.push_back(step);
    starts.push_back(start);
    ends.push_back(end);
  }
  Value* x = op.stored(0);
  if (!added.empty()) x = unsqueeze(op, x, added);
  if (!axes.empty()) {
    x = op.add(slice_op(), {x, settled(concat(op, starts, 0)), settled(concat(op, ends, 0)),
                            list_of(op, axes), list_of(op, steps)});
  }
  op.set(dropped.empty() ? x : squeeze(op, x, dropped));
}

void import_reverse(Operation& op) {
  Value* x = op.stored(0);
  const Ints axes = op.integers(1);
  check_rank(axes.size());
  for (const int64_t axis : axes) x = slice(op, x, axis, -1, INT64_MIN, -1);
  op.set(x);
}

void import_reverse_sequence(Operation& op) {
  enum { kTimeAxis, kBatchAxis };
  const size_t rank = op.rank(0);
  const Ints leading = {op.options.integer(kTimeAxis), op.options.integer(kBatchAxis)};
  const std::vector<bool> leads = axis_mask(leading, rank);
  AxisOrder order;
  for (const int64_t axis : leading) order.push_back(static_cast<int>(normalize_axis(axis, rank)));
  for (const int axis : identity_order(rank)) {
    if (!leads[static_cast<size_t>(axis)]) order.push_back(axis);
  }
  Value* turned = op.add(reverse_sequences_op(/*batch_leads=*/false),
                         {transpose(op, op.stored(0), order), op.list(1)});
  op.set(transpose(op, turned, inverse_order(order)));
}

Value* positions(Operation& op, size_t input) {
  Value* value = op.stored(input);
  return value->type.dtype == DType::s32 ? value : op.indices(input);
}

void import_gather(Operation& op) {
  enum { kAxis, kBatchAxes };
  int64_t batch_axes = op.options.integer(kBatchAxes);
  if (batch_axes < 0) batch_axes += static_cast<int64_t>(op.rank(1));
  if (batch_axes == 0) {
    return op.set(op.add(gather_op(op.options.integer(kAxis)), {op.stored(0), positions(op, 1)}));
  }
  // The axis is moved to just after the batch, and the axes that it passed move back afterwards.
  const auto axis = static_cast<int64_t>(normalize_axis(op.options.integer(kAxis), op.rank(0)));
  const auto index_rank = static_cast<int64_t>(op.rank(1));
  require(batch_axes > 0 && batch_axes <= std::min(axis, index_rank), "it cannot have ", batch_axes,
          " batch axes");
  AxisOrder there = identity_order(op.rank(0));
  std::rotate(there.begin() + batch_axes, there.begin() + axis, there.begin() + axis + 1);
  AxisOrder back = identity_order(op.rank(0) + op.rank(1) - static_cast<size_t>(batch_axes) - 1);
  std::rotate(back.begin() + batch_axes, back.begin() + index_rank,
              back.begin() + index_rank + axis - batch_axes);
  Value* items =
      op.add(gather_items_op({true, batch_axes}),
             {transpose(op, op.stored(0), there), unsqueeze(op, positions(op, 1), {-1})});
  op.set(transpose(op, items, back));
}

void import_gather_nd(Operation& op) {
  op.set(op.add(gather_items_op(kSlices), {op.stored(0), positions(op, 1)}));
}

void import_embedding_lookup(Operation& op) {
  const TensorInfo& table = op.input_info(1);
  if (!is_float(op.output_info().type)) {
    return op.set(op.add(gather_op(0), {op.stored(1), positions(op, 0)}));
  }
  Value* rows = table.type == DType::u8 ? real_weights(op, 1) : op.real(1);
  op.set_real(op.add(gather_op(0), {rows, positions(op, 0)}));
}

// An index outside the depth is off everywhere.
void import_one_hot(Operation& op) {
  enum { kIndices, kDepth, kOn, kOff };
  Value* indices = op.indices(kIndices);
  Value* depth = op.indices(kDepth);
  Value* outside =
      where(op, with_number(op, BinaryFunction::less, indices, 0), reshape(op, depth, {}), indices);
  Value* pair =
      concat(op, {reshape(op, op.stored(kOff), {1}), reshape(op, op.stored(kOn), {1})}, 0);
  op.set(op.add(one_hot_op(op.options.integer(0)), {outside, depth, settled(pair)}));
}

void import_where(Operation& op) {
  Value* coordinates = op.add(non_zero_op(), {cast(op, op.stored(0), DType::boolean)});
  op.set(transpose(op, coordinates, {1, 0}));
}

void import_scatter_nd(Operation& op) {
  Value* updates = op.stored(1);
  op.set(scatter(op, zeros(op, updates->type.dtype, op.list(2)), positions(op, 0), updates, kSlices,
                 ops::Combine::add));
}

void import_sparse_to_dense(Operation& op) {
  enum { kIndices, kShape, kValues, kDefault };
  Value* indices = op.indices(kIndices);
  if (op.rank(kIndices) < 2) indices = reshape(op, indices, {-1, 1});
  Value* values = expand(op, op.stored(kValues), size_of(op, indices, 0));
  op.set(scatter(op, expand(op, op.stored(kDefault), op.list(kShape)), indices, values, kSlices,
                 ops::Combine::replace));
}

// Items with a negative segment go to one more segment, which is dropped.
void combine_segments(Operation& op, Value* count, ops::Combine combine, double start) {
  Value* x = op.stored(0);
  check_type(x, {DType::f32, DType::s32}, "the data");
  Value* segments = op.indices(1);
  segments = where(op, with_number(op, BinaryFunction::less, segments, 0), count, segments);
  Value* item_shape = op.add(shape_op(static_cast<int64_t>(op.rank(1))), {x});
  Value* shape = concat(op, {with_number(op, BinaryFunction::add, count, 1), item_shape}, 0);
  Value* totals = scatter(op, expand(op, scalar_like(op, x, start), shape),
                          unsqueeze(op, segments, {-1}), x, kSlices, combine);
  op.set(slice(op, totals, 0, 0, -1));
}

void import_segment_sum(Operation& op) {
  Value* last = reduce(op, ops::Accumulation::max, op.list(1), {0});
  combine_segments(op, with_number(op, BinaryFunction::add, last, 1), ops::Combine::add, 0);
}

template <ops::Combine How>
void import_unsorted_segments(Operation& op) {
  constexpr double kLargest = std::numeric_limits<float>::max();  // It saturates to s32.
  double start = How == ops::Combine::multiply ? 1 : 0;
  if (How == ops::Combine::max) start = -kLargest;
  if (How == ops::Combine::min) start = kLargest;
  combine_segments(op, op.list(2), How, start);
}

void import_dynamic_update_slice(Operation& op) {
  op.set(op.add(slice_update_op(), {op.stored(0), op.stored(1), op.list(2)}));
}

}  // namespace

std::vector<Operator> indexing_operators() {
  using ops::Combine;
  return {
      {"DYNAMIC_UPDATE_SLICE", import_dynamic_update_slice},
      {"EMBEDDING_LOOKUP", import_embedding_lookup},
      {"GATHER", import_gather},
      {"GATHER_ND", import_gather_nd},
      {"ONE_HOT", import_one_hot},
      {"REVERSE_SEQUENCE", import_reverse_sequence},
      {"REVERSE_V2", import_reverse},
      {"SCATTER_ND", import_scatter_nd},
      {"SEGMENT_SUM", import_segment_sum},
      {"SLICE", import_slice, Complex::each_part},
      {"SPARSE_TO_DENSE", import_sparse_to_dense},
      {"STRIDED_SLICE", import_strided_slice, Complex::each_part},
      {"UNSORTED_SEGMENT_MAX", import_unsorted_segments<Combine::max>},
      {"UNSORTED_SEGMENT_MIN", import_unsorted_segments<Combine::min>},
      {"UNSORTED_SEGMENT_PROD", import_unsorted_segments<Combine::multiply>},
      {"UNSORTED_SEGMENT_SUM", import_unsorted_segments<Combine::add>},
      {"WHERE", import_where},
  };
}

}  // namespace lowbit::tflite
