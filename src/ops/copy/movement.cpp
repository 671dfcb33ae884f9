#include "ops/copy/movement.h"

#include <algorithm>
#include <cstring>

#include "base/parallel.h"
#include "ops/copy/transpose.h"

namespace lowbit::ops {
namespace {

struct Concat {
  std::vector<size_t> ends;  // Of each input's part of an output row, in bytes.
  size_t rows;

  static constexpr size_t kShortRowBytes = 1024;

  void operator()(const Buffers& buffers, Executor& executor) const {
    const size_t row_bytes = ends.back();
    if (row_bytes > 0 && row_bytes <= kShortRowBytes) return copy_short_rows(buffers, executor);
    parallel_ranges(executor, rows * row_bytes, kGrainBytes, [&](size_t at, size_t end, int) {
      size_t row = at / row_bytes;
      size_t input = 0;
      while (at < end) {
        const size_t column = at - row * row_bytes;
        while (ends[input] <= column) ++input;
        const size_t start = input == 0 ? 0 : ends[input - 1];
        const size_t count = std::min(ends[input] - column, end - at);
        const auto* from = static_cast<const std::byte*>(buffers.inputs[input]);
        std::memcpy(static_cast<std::byte*>(buffers.outputs[0]) + at,
                    from + row * (ends[input] - start) + (column - start), count);
        at += count;
        if (column + count == row_bytes) {
          ++row;
          input = 0;
        }
      }
    });
  }

  // Input by input, for as many rows as stay in the first-level cache.
  void copy_short_rows(const Buffers& buffers, Executor& executor) const {
    const size_t row_bytes = ends.back();
    const size_t block_rows = 8 * kShortRowBytes / row_bytes;
    parallel_ranges(executor, rows, kGrainBytes / row_bytes, [&](size_t row, size_t end, int) {
      for (; row < end; row += block_rows) {
        for (size_t input = 0, start = 0; input < ends.size(); start = ends[input++]) {
          const size_t bytes = ends[input] - start;
          copy_items(output_bytes(buffers) + row * row_bytes + start,
                     static_cast<ptrdiff_t>(row_bytes), input_bytes(buffers, input) + row * bytes,
                     static_cast<ptrdiff_t>(bytes), bytes, std::min(block_rows, end - row));
        }
      }
    });
  }
};

struct AxisGather {
  DType index_type;
  size_t outer;
  int64_t length;
  size_t count;
  size_t item_bytes;

  void operator()(const Buffers& buffers, Executor& executor) const {
    const Indices indices(index_type, buffers.inputs[1]);
    indices.check(count, length);
    if (item_bytes == 0) return;
    const auto copy = [&](size_t item, size_t end, int) {
      for (size_t row = item / count; item < end; ++row) {
        const auto* from = input_bytes(buffers) + row * static_cast<size_t>(length) * item_bytes;
        for (size_t i = item - row * count; i < count && item < end; ++i, ++item) {
          copy_item(output_bytes(buffers) + item * item_bytes,
                    from + indices.on_axis(i, length) * item_bytes, item_bytes);
        }
      }
    };
    parallel_ranges(executor, outer * count, kGrainBytes / item_bytes, copy);
  }
};

}  // namespace

Step concat_step(DType type, std::span<const Shape> inputs, int64_t axis) {
  Shape shape = inputs[0];
  const size_t along = normalize_axis(axis, shape.size());
  Concat concat{{}, count_of(shape, 0, along)};
  int64_t length = 0;
  for (const Shape& input : inputs) {
    if (input.size() == shape.size()) shape[along] = input[along];
    require(input == shape, "the shapes ", inputs[0], " and ", input,
            " differ on another axis than ", along);
    length = checked_add(length, input[along]);
    const size_t start = concat.ends.empty() ? 0 : concat.ends.back();
    concat.ends.push_back(checked_add(start, bytes_from(type, input, along)));
  }
  shape[along] = length;
  return {.output_shape = std::move(shape), .kernel = "concat", .run = std::move(concat)};
}

Shape gathered_shape(Shape data, const Shape& indices, int64_t axis) {
  const auto along = static_cast<ptrdiff_t>(normalize_axis(axis, data.size()));
  data.insert(data.erase(data.begin() + along), indices.begin(), indices.end());
  return data;
}

Step gather_step(DType type, const Shape& data, DType index_type, const Shape& indices,
                 int64_t axis) {
  const size_t along = normalize_axis(axis, data.size());
  Step step{.output_shape = gathered_shape(data, indices, axis),
            .kernel = "gather",
            .checks_indices = true};
  const size_t outer = count_of(data, 0, along);
  const size_t count = count_of(indices, 0, indices.size());
  const size_t item_bytes = bytes_from(type, data, along + 1);
  step.run = AxisGather{index_type, outer, data[along], count, item_bytes};
  return step;
}

Step slice_step(DType type, const Shape& input, std::span<const AxisRange> ranges) {
  Shape shape = input;
  Strides strides = row_major_strides(input);
  int64_t first = 0;
  for (const AxisRange& range : ranges) {
    first += range.start * strides[range.axis];
    shape[range.axis] = range.count;
    strides[range.axis] *= range.step;
  }
  const auto element_bytes = static_cast<int64_t>(bytes_from(type, {}, 0));
  return strided_copy_step(type, shape, strides, first * element_bytes);
}

Step repeat_step(DType type, const Shape& input, const Shape& repeats) {
  const auto element_bytes = bytes_from(type, {}, 0);
  const Strides input_strides = row_major_strides(input);
  Shape shape;
  Shape loops;
  Strides strides;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    shape.push_back(checked_mul(input[axis], repeats[axis]));
    loops.insert(loops.end(), {repeats[axis], input[axis]});
    strides.insert(strides.end(), {0, input_strides[axis]});
  }
  Step step = {.kernel = "fill"};
  if (element_count(input) == 1) {
    step.run = [element_bytes, bytes = bytes_from(type, shape, 0)](const Buffers& buffers,
                                                                   Executor& executor) {
      Fill(buffers.inputs[0], element_bytes)(output_bytes(buffers), bytes, executor);
    };
  } else {
    step = strided_copy_step(type, loops, strides, 0);
  }
  step.output_shape = std::move(shape);
  return step;
}

Tensor repeat_vector(const Tensor& vector, int64_t count) {
  return Tensor::wrap(vector.raw_data(), vector.dtype(), {count, vector.size()},
                      {0, vector.strides()[0]})
      .clone()
      .reshape({checked_mul(count, vector.size())});
}

Step fill_step(DType type, Shape shape, Fill fill) {
  const size_t bytes = bytes_from(type, shape, 0);
  return {.output_shape = std::move(shape),
          .kernel = "fill",
          .run = [=](const Buffers& buffers, Executor& executor) {
            fill(output_bytes(buffers), bytes, executor);
          }};
}

}  // namespace lowbit::ops
