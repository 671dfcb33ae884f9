#include "ops/copy/sequences.h"

#include <algorithm>

#include "base/parallel.h"
#include "ops/copy/copying.h"

namespace lowbit::ops {
namespace {

// Calls `body(row)` for rows of `bytes` bytes each.
template <typename Body>
void for_each_row(Executor& executor, size_t rows, size_t bytes, const Body& body) {
  if (bytes == 0) return;
  parallel_ranges(executor, rows, kGrainBytes / bytes, [&](size_t row, size_t end, int) {
    for (; row < end; ++row) body(row);
  });
}

struct CacheUpdate {
  size_t batch;
  size_t rows;  // For each item of the batch.
  int64_t capacity;
  int64_t length;
  size_t bytes;  // Of one position.
  bool is_circular;

  void operator()(const Buffers& buffers, Executor& executor) const {
    const auto* starts =
        buffers.inputs.size() > 2 ? static_cast<const int64_t*>(buffers.inputs[2]) : nullptr;
    for (const int64_t start : std::span(starts, starts && !is_circular ? batch : 0)) {
      require(start >= 0 && start <= capacity - length, length, " positions from index ", start,
              " do not fit a cache of ", capacity);
    }
    const size_t cache_bytes = static_cast<size_t>(capacity) * bytes;
    const size_t update_bytes = static_cast<size_t>(length) * bytes;
    copy_bytes(output_bytes(buffers), input_bytes(buffers), batch * rows * cache_bytes, executor);
    for_each_row(executor, batch * rows, update_bytes, [&](size_t row) {
      const int64_t start = starts ? starts[row / rows] % capacity : 0;
      const size_t at = static_cast<size_t>(start < 0 ? start + capacity : start) * bytes;
      const size_t head = std::min(update_bytes, cache_bytes - at);
      std::byte* to = output_bytes(buffers) + row * cache_bytes;
      const std::byte* from = input_bytes(buffers, 1) + row * update_bytes;
      std::memcpy(to + at, from, head);
      std::memcpy(to, from + head, update_bytes - head);
    });
  }
};

}  // namespace

Step triangle_step(DType type, const Shape& shape, int64_t diagonal, bool is_upper) {
  require(shape.size() >= 2, "the input has shape ", shape, ", but must hold matrices");
  const int64_t height = shape[shape.size() - 2];
  const int64_t width = shape.back();
  // The first column of the first row that is kept if upper, and cleared if lower.
  const int64_t first = std::clamp(diagonal, -height, width) + (is_upper ? 0 : 1);
  const auto run = [=, size = bytes_from(type, {}, 0), rows = count_of(shape, 0, shape.size() - 1)](
                       const Buffers& buffers, Executor& executor) {
    const size_t bytes = static_cast<size_t>(width) * size;
    for_each_row(executor, rows, bytes, [&](size_t row) {
      const int64_t column = first + static_cast<int64_t>(row) % height;
      const size_t left = static_cast<size_t>(std::clamp<int64_t>(column, 0, width)) * size;
      const size_t kept = row * bytes + (is_upper ? left : 0);
      const size_t cleared = row * bytes + (is_upper ? 0 : left);
      std::memcpy(output_bytes(buffers) + kept, input_bytes(buffers) + kept,
                  is_upper ? bytes - left : left);
      std::memset(output_bytes(buffers) + cleared, 0, is_upper ? left : bytes - left);
    });
  };
  return {.output_shape = shape, .kernel = "triangle", .run = run};
}

Step reverse_sequences_step(DType type, const Shape& shape, const Shape& lengths_shape,
                            bool batch_leads) {
  require(shape.size() >= 2 && lengths_shape == Shape{shape[batch_leads ? 0 : 1]},
          "lengths of shape ", lengths_shape, " do not fit an input of shape ", shape);
  const auto batch = static_cast<size_t>(lengths_shape[0]);
  const auto steps = static_cast<size_t>(shape[batch_leads ? 1 : 0]);
  const auto run = [=, bytes = bytes_from(type, shape, 2)](const Buffers& buffers,
                                                           Executor& executor) {
    const auto* lengths = static_cast<const int64_t*>(buffers.inputs[1]);
    for (const int64_t length : std::span(lengths, batch)) {
      require(static_cast<size_t>(length) <= steps, "the length ", length,
              " is out of range for sequences of ", steps, " steps");
    }
    const size_t stride = batch_leads ? 1 : batch;
    for_each_row(executor, batch * steps, bytes, [&](size_t row) {
      const size_t step = row / stride % steps;
      const auto length = static_cast<size_t>(lengths[batch_leads ? row / steps : row % batch]);
      const size_t from = step < length ? row - step * stride + (length - 1 - step) * stride : row;
      copy_item(output_bytes(buffers) + row * bytes, input_bytes(buffers) + from * bytes, bytes);
    });
  };
  return {.output_shape = shape, .kernel = "reverse", .run = run};
}

Step cache_update_step(DType type, std::span<const Shape> shapes, int64_t sequence_axis,
                       bool is_circular) {
  const Shape& cache = shapes[0];
  const size_t axis = normalize_axis(sequence_axis, cache.size());
  require(axis > 0, "the sequence axis cannot be the batch axis");
  Shape update = cache;
  if (shapes[1].size() == cache.size()) update[axis] = std::min(shapes[1][axis], cache[axis]);
  require(shapes[1] == update, "an update of shape ", shapes[1], " does not fit a cache of shape ",
          cache);
  require(shapes.size() == 2 || shapes.back() == Shape{cache[0]}, "the write indices have shape ",
          shapes.back(), ", but the batch is ", cache[0]);
  const CacheUpdate run{count_of(cache, 0, 1), count_of(cache, 1, axis),          cache[axis],
                        update[axis],          bytes_from(type, cache, axis + 1), is_circular};
  return {.output_shape = cache, .kernel = "scatter", .run = run};
}

}  // namespace lowbit::ops
