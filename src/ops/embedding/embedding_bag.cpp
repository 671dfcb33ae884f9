#include "ops/embedding/embedding_bag.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/parallel.h"
#include "ops/copy/copying.h"

namespace lowbit::ops {
namespace {

// The look-ups of a vector of columns that repay waking a thread.
constexpr size_t kBagGrain = 4096;
constexpr size_t kBagsAtOnce = 64;

[[noreturn]] void refuse_index(int64_t index, size_t position, int64_t rows) {
  fail(ErrorCode::invalid_argument, "the index ", index, " at position ", position,
       " is out of range for ", rows, " rows");
}

void check_offsets(const IndexList& list, size_t index_count) {
  const Indices offsets(list.type, list.data);
  require(list.count == 0 || offsets[0] == 0, "the first offset is ",
          list.count > 0 ? offsets[0] : 0, ", but must be 0");
  for (size_t i = 1; i < list.count; ++i) {
    if (offsets[i] >= offsets[i - 1] && static_cast<size_t>(offsets[i]) <= index_count) continue;
    require(offsets[i] >= offsets[i - 1], "the offsets must not decrease, but ", offsets[i],
            " at position ", i, " follows ", offsets[i - 1]);
    fail(ErrorCode::invalid_argument, "the offset ", offsets[i], " at position ", i,
         " is beyond the ", index_count, " indices");
  }
}

kernels::Bag bag_at(const BagSpec& spec, const BagOperands& operands, size_t bag) {
  const size_t count = operands.indices.count;
  if (!operands.offsets) {
    const size_t length = count / operands.bags;
    return {bag * length, (bag + 1) * length};
  }
  const auto bound = [&](size_t i) {
    if (i == operands.offsets->count) return count;
    const auto all = static_cast<int64_t>(count);
    const int64_t offset = Indices(operands.offsets->type, operands.offsets->data)[i];
    return static_cast<size_t>(std::clamp<int64_t>(offset < 0 ? offset + all : offset, 0, all));
  };
  const size_t begin = bound(bag);
  const size_t end = std::max(begin, bound(bag + 1));
  if (!spec.last_bag_runs_on || bag + 1 < operands.bags || begin == end) return {begin, end};
  return {begin, spec.mode == BagMode::max ? count : end, static_cast<int64_t>(count - end)};
}

// Kernels only tell that there is a bad index.
[[noreturn]] void refuse_first_bad_index(const BagTable& table, const BagSpec& spec,
                                         const BagOperands& operands) {
  const Indices indices(operands.indices.type, operands.indices.data);
  for (size_t bag = 0; bag < operands.bags; ++bag) {
    const kernels::Bag range = bag_at(spec, operands, bag);
    for (size_t i = range.begin; i < range.end; ++i) {
      if (indices[i] >= table.rows || indices[i] < (spec.follows_models ? -table.rows : 0)) {
        refuse_index(indices[i], i, table.rows);
      }
    }
  }
  fail(ErrorCode::invalid_argument, "the indices changed during the call");
}

}  // namespace

Shape bag_output_shape(const BagSpec& spec, int64_t columns, const Shape& indices,
                       const Shape* offsets, const Shape* weights) {
  if (weights != nullptr) {
    require(*weights == indices, "the weights have shape ", *weights, ", but the indices ",
            indices);
  }
  if (offsets == nullptr) {
    require(indices.size() >= (spec.follows_models ? 1 : 2), "the indices have shape ", indices,
            ", so they need offsets; or else give a row of indices for each bag");
    Shape shape = indices;
    shape.back() = columns;
    return shape;
  }
  require(indices.size() == 1 && offsets->size() == 1, "the indices have shape ", indices,
          " and the offsets ", *offsets, ", but with offsets both must be vectors");
  const int64_t bags = offsets->front() - (spec.has_last_offset ? 1 : 0);
  require(bags >= 0 || spec.follows_models,
          "there are no offsets, but they must include the last one");
  return {std::max<int64_t>(bags, 0), columns};
}

void run_bags(const BagTable& table, const BagSpec& spec, const BagOperands& operands,
              Executor& executor, const kernels::Table& kernels) {
  if (operands.offsets && !spec.follows_models) {
    check_offsets(*operands.offsets, operands.indices.count);
  }
  if (operands.bags == 0) return;
  const kernels::BagJob job = {.layout = table.layout,
                               .mode = spec.mode,
                               .table = table.data,
                               .row_stride = table.row_stride,
                               .rows = table.rows,
                               .indices = operands.indices.data,
                               .index_count = operands.indices.count,
                               .has_wide_indices = operands.indices.type == DType::s64,
                               .wraps = spec.follows_models,
                               .padding = spec.padding,
                               .zero_row = operands.zero_row,
                               .weights = operands.weights,
                               .if_empty = spec.if_empty,
                               .writes_halves = spec.output == DType::f16,
                               .output_stride = operands.output_stride};
  const size_t work =
      (operands.indices.count / operands.bags + 1) * (table.layout.columns / 16 + 1);
  std::atomic<bool> has_failed = false;
  parallel_ranges(executor, operands.bags, kBagGrain / work, [&](size_t first, size_t end, int) {
    std::array<kernels::Bag, kBagsAtOnce> bags;
    for (; first < end; first += bags.size()) {
      const size_t count = std::min(bags.size(), end - first);
      for (size_t i = 0; i < count; ++i) bags[i] = bag_at(spec, operands, first + i);
      std::byte* output = static_cast<std::byte*>(operands.output) +
                          static_cast<ptrdiff_t>(first) * job.output_stride;
      if (!kernels.embedding_bag.reduce(job, bags.data(), count, output)) has_failed = true;
    }
  });
  if (has_failed) refuse_first_bad_index(table, spec, operands);
}

void remap_indices(const IndexList& indices, const IndexList& remapping, int64_t padding,
                   int64_t rows, int64_t* to) {
  const Indices given(indices.type, indices.data);
  const Indices entries(remapping.type, remapping.data);
  for (size_t i = 0; i < indices.count; ++i) {
    const int64_t index = given[i];
    if (static_cast<size_t>(index) >= remapping.count) {
      refuse_index(index, i, static_cast<int64_t>(remapping.count));
    }
    const int64_t row = entries[static_cast<size_t>(index)];
    if (row < kernels::kZeroRowIndex || row >= rows) {
      fail(ErrorCode::invalid_argument, "the remapping takes the index ", index, " to row ", row,
           ", but the table has ", rows, " rows");
    }
    to[i] = index == padding ? kernels::kPaddingIndex : row;
  }
}

}  // namespace lowbit::ops
