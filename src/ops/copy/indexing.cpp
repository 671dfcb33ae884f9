#include "ops/copy/indexing.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/parallel.h"
#include "ops/fallback/binary_formulas.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

Indices checked_indices(const Addressing& addressing, DType type, const Buffers& buffers) {
  const Indices indices(type, buffers.inputs[1]);
  const size_t depth = addressing.coordinates.size();
  for (size_t i = 0; i < depth; ++i) {
    indices.check(addressing.count, addressing.coordinates[i].length, i, depth);
  }
  return indices;
}

// Calls `body(item, offset)`, with the offset in elements of the data.
template <typename Body>
[[gnu::flatten]] void for_each_item(const Addressing& addressing, Indices indices, size_t item,
                                    size_t end, Body body) {
  const std::span coordinates(addressing.coordinates);
  size_t next = item * coordinates.size();
  for_each_offset(addressing.walk, static_cast<int64_t>(item), static_cast<int64_t>(end),
                  [&](int64_t first, int64_t /*unused*/) {
                    auto offset = static_cast<size_t>(first);
                    for (const auto [length, stride] : coordinates) {
                      offset += indices.on_axis(next++, length) * stride;
                    }
                    body(item++, offset);
                  });
}

// `from` moves on by `from_stride` words with each index. Returns false at one that is out of
// range.
[[gnu::noinline]] bool gather_run(const std::byte* from, size_t from_stride, const int64_t* indices,
                                  size_t count, size_t length, size_t stride, std::byte* to) {
  // Reads in no order hide from the hardware that the next line of the data comes next.
  const bool reads_most_lines = from_stride == 0 && stride == 1 && length <= 16 * count;
  for (size_t at = 0; reads_most_lines && at < 4 * length; at += kAlignment) {
    __builtin_prefetch(from + 4 * length + at);
  }
  for (const int64_t* end = indices + count; indices < end; from += 4 * from_stride, to += 4) {
    auto index = static_cast<size_t>(*indices++);
    if (index >= length) [[unlikely]] {
      index += length;
      if (index >= length) return false;
    }
    std::memcpy(to, from + index * stride * 4, 4);
  }
  return true;
}

// A fast path for the usual GatherElements: items of four bytes, each with one s64 index. It checks
// the indices as it goes, and returns false if one was out of range.
bool gather_words(const Addressing& addressing, const Buffers& buffers, Executor& executor) {
  std::atomic<bool> is_valid = true;
  parallel_ranges(executor, addressing.count, kGrainBytes / 4, [&](size_t begin, size_t end, int) {
    const auto* indices = static_cast<const int64_t*>(buffers.inputs[1]);
    const auto [length, stride] = addressing.coordinates[0];
    size_t item = begin;
    for_each_run(addressing.walk, static_cast<int64_t>(begin), static_cast<int64_t>(end),
                 [&, length = length, stride = stride](int64_t first, int64_t /*unused*/,
                                                       const CopyAxis& run) {
                   const auto count = static_cast<size_t>(run.size);
                   if (!gather_run(input_bytes(buffers) + first * 4, static_cast<size_t>(run.from),
                                   indices + item, count, static_cast<size_t>(length), stride,
                                   output_bytes(buffers) + item * 4)) {
                     is_valid.store(false, std::memory_order_relaxed);
                   }
                   item += count;
                 });
  });
  return is_valid;
}

// Integers wrap around, a NaN wins a comparison, and -0 is below +0.
template <typename T>
T combined(Combine combine, T value, T update) {
  if (combine == Combine::max) return greatest(value, update);
  if (combine == Combine::min) return least(value, update);
  return combine == Combine::multiply ? product(value, update) : sum(value, update);
}

template <typename T>
T mean_of(T total, T count) {
  T mean = total / count;
  if constexpr (std::is_same_v<T, int64_t>) mean -= total % count < 0 ? 1 : 0;
  return mean;
}

template <typename T>
void combine_items(const Addressing& addressing, Indices indices, Combine combine,
                   const Buffers& buffers) {
  const size_t size = addressing.item_size;
  T* data = static_cast<T*>(buffers.outputs[0]);
  const T* updates = static_cast<const T*>(buffers.inputs[2]);
  const size_t places =
      combine == Combine::mean ? static_cast<size_t>(element_count(addressing.data)) / size : 0;
  auto* counts = reinterpret_cast<int64_t*>(buffers.workspace);
  std::fill_n(counts, places, 1);
  for_each_item(addressing, indices, 0, addressing.count, [&](size_t item, size_t offset) {
    if (places > 0) ++counts[offset / size];
    for (size_t i = 0; i < size; ++i) {
      data[offset + i] = combined(combine, data[offset + i], updates[item * size + i]);
    }
  });
  for (size_t i = 0; i < places * size; ++i) {
    const int64_t count = counts[i / size];
    data[i] = mean_of(data[i], static_cast<T>(count));
  }
}

auto* combiner_of(DType type) {
  if (is_float(type)) return type == DType::f32 ? combine_items<float> : combine_items<double>;
  return type == DType::u64 ? combine_items<uint64_t> : combine_items<int64_t>;
}

}  // namespace

Addressing address_elements(const Shape& data, const Shape& indices, int64_t axis) {
  const size_t along = normalize_axis(axis, data.size());
  bool fits = indices.size() == data.size();
  for (size_t i = 0; fits && i < data.size(); ++i) fits = i == along || indices[i] <= data[i];
  require(fits, "indices of shape ", indices, " do not fit data of shape ", data);
  Strides strides = row_major_strides(data);
  const auto stride = static_cast<size_t>(std::exchange(strides[along], 0));
  return {data,
          indices,
          count_of(indices, 0, indices.size()),
          1,
          merge_axes(indices, strides, Strides(indices.size())),
          {{data[along], stride}}};
}

Addressing address_slices(const Shape& data, const Shape& indices, int64_t batch_axes) {
  require(batch_axes >= 0 && batch_axes < std::min(std::ssize(indices), std::ssize(data) + 1) &&
              indices.back() <= std::ssize(data) - batch_axes &&
              std::equal(data.begin(), data.begin() + batch_axes, indices.begin()),
          "indices of shape ", indices, " do not fit data of shape ", data, " with ", batch_axes,
          " batch axes");
  const auto first = static_cast<size_t>(batch_axes);
  const size_t end = first + static_cast<size_t>(indices.back());
  const Shape positions(indices.begin(), indices.end() - 1);
  const Strides strides = row_major_strides(data);
  Strides walked(positions.size());
  std::copy_n(strides.begin(), first, walked.begin());
  Addressing addressing{data, positions, count_of(positions, 0, positions.size()),
                        count_of(data, end, data.size()),
                        merge_axes(positions, walked, Strides(positions.size()))};
  for (size_t axis = first; axis < data.size(); ++axis) {
    if (axis < end) {
      addressing.coordinates.push_back({data[axis], static_cast<size_t>(strides[axis])});
    } else {
      addressing.items.push_back(data[axis]);
    }
  }
  return addressing;
}

Step gather_items_step(DType type, DType index_type, Addressing addressing) {
  const size_t size = bytes_from(type, {}, 0);
  Step step{.output_shape = addressing.items, .kernel = "gather", .checks_indices = true};
  step.run = [=, addressing = std::move(addressing)](const Buffers& buffers, Executor& executor) {
    const size_t bytes = addressing.item_size * size;
    const bool has_words =
        size == 4 && bytes == 4 && index_type == DType::s64 && addressing.coordinates.size() == 1;
    if (has_words && gather_words(addressing, buffers, executor)) return;
    const Indices indices = checked_indices(addressing, index_type, buffers);
    // Captured by value, since a store of bytes could change anything behind a reference.
    const auto copy_one = [=, to = output_bytes(buffers), from = input_bytes(buffers)](
                              size_t item, size_t offset) {
      copy_item(to + item * bytes, from + offset * size, bytes);
    };
    const auto copy = [&](size_t begin, size_t end, int) {
      for_each_item(addressing, indices, begin, end, copy_one);
    };
    if (bytes > 0) parallel_ranges(executor, addressing.count, kGrainBytes / bytes, copy);
  };
  return step;
}

Step scatter_items_step(DType type, DType index_type, Addressing addressing, Combine combine) {
  const size_t size = bytes_from(type, {}, 0);
  const size_t total = bytes_from(type, addressing.data, 0);
  Step step{.output_shape = addressing.data, .kernel = "scatter", .checks_indices = true};
  if (combine == Combine::mean) step.workspace.shared = bytes_from(DType::s64, addressing.data, 0);
  step.run = [=, addressing = std::move(addressing)](const Buffers& buffers, Executor& executor) {
    const Indices indices = checked_indices(addressing, index_type, buffers);
    const size_t bytes = addressing.item_size * size;
    if (total == 0) return;
    copy_bytes(output_bytes(buffers), input_bytes(buffers), total, executor);
    const DefaultFloatMode mode;
    if (combine != Combine::replace)
      return combiner_of(type)(addressing, indices, combine, buffers);
    for_each_item(addressing, indices, 0, addressing.count, [&](size_t item, size_t offset) {
      copy_item(output_bytes(buffers) + offset * size, input_bytes(buffers, 2) + item * bytes,
                bytes);
    });
  };
  return step;
}

Tensor true_coordinates(const Tensor& mask) {
  const Shape& shape = mask.shape();
  const std::span flags(static_cast<const uint8_t*>(mask.raw_data()), mask.byte_size());
  const int64_t count = std::ssize(flags) - std::count(flags.begin(), flags.end(), 0);
  Tensor result = Tensor::empty(DType::s64, {std::ssize(shape), count});
  auto* next = result.data<int64_t>();
  for (size_t i = 0; i < flags.size() && !shape.empty(); ++i) {
    if (flags[i] == 0) continue;
    auto rest = static_cast<int64_t>(i);
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      next[static_cast<int64_t>(axis) * count] = rest % shape[axis];
    }
    ++next;
  }
  return result;
}

}  // namespace lowbit::ops
