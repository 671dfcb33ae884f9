#include "ops/broadcast.h"

#include <algorithm>
#include <utility>

#include "base/parallel.h"
#include "tensor/shape.h"
#include "tensor/strided.h"

namespace lowbit::ops {
namespace {

constexpr size_t kGrain = 16384;

/// The strides of `input` along the output's axes; zero where it repeats.
Strides broadcast_strides(const Shape& input, size_t rank) {
  Strides strides = row_major_strides(input);
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (input[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - input.size(), 0);
  return strides;
}

/// In each axis, `from` is the first input's stride and `to` the second's.
struct Loops {
  std::vector<CopyAxis> planes;
  CopyAxis rows = {1, 0, 0};
  CopyAxis columns = {};
  size_t element_bytes = 0;

  /// The largest rectangle of the output that starts at element `begin` and stays before `end`.
  kernels::BinaryRows rectangle(const Buffers& buffers, int64_t begin, int64_t end) const {
    const int64_t column = begin % columns.size;
    const int64_t row = begin / columns.size % rows.size;
    const int64_t plane = begin / columns.size / rows.size;
    const int64_t width = std::min(columns.size - column, end - begin);
    const int64_t height =
        width < columns.size ? 1 : std::min(rows.size - row, (end - begin) / columns.size);
    const auto operand = [&](size_t input, int64_t start, int64_t row_stride, int64_t step) {
      const auto offset = static_cast<size_t>(start + row * row_stride + column * step);
      return kernels::BinaryOperand{
          static_cast<const std::byte*>(buffers.inputs[input]) + offset * element_bytes,
          static_cast<size_t>(row_stride), step == 0};
    };
    kernels::BinaryRows task = {.output = static_cast<std::byte*>(buffers.outputs[0]) +
                                          static_cast<size_t>(begin) * element_bytes,
                                .rows = static_cast<size_t>(height),
                                .columns = static_cast<size_t>(width)};
    for_each_offset(planes, plane, plane + 1, [&](int64_t a, int64_t b) {
      task.a = operand(0, a, rows.from, columns.from);
      task.b = operand(1, b, rows.to, columns.to);
    });
    return task;
  }
};

Loops plan_loops(std::span<const Shape> inputs, const Shape& output, size_t element_bytes) {
  Loops loops = {.planes = merge_axes(output, broadcast_strides(inputs[0], output.size()),
                                      broadcast_strides(inputs[1], output.size())),
                 .element_bytes = element_bytes};
  for (CopyAxis* axis : {&loops.columns, &loops.rows}) {
    if (loops.planes.empty()) break;
    *axis = loops.planes.back();
    loops.planes.pop_back();
  }
  return loops;
}

}  // namespace

Step broadcast_step(std::span<const Shape> inputs, size_t element_bytes,
                    BinaryRowsFunction function) {
  Step step = {.output_shape = broadcast_shapes(inputs[0], inputs[1])};
  const auto count = static_cast<size_t>(element_count(step.output_shape));
  step.operations = static_cast<double>(count);
  step.run = [loops = plan_loops(inputs, step.output_shape, element_bytes), count,
              function = std::move(function)](const Buffers& buffers, Executor& executor) {
    parallel_ranges(executor, count, kGrain, [&](size_t begin, size_t end, int /*thread*/) {
      while (begin < end) {
        const kernels::BinaryRows task =
            loops.rectangle(buffers, static_cast<int64_t>(begin), static_cast<int64_t>(end));
        function(task);
        begin += task.rows * task.columns;
      }
    });
  };
  return step;
}

}  // namespace lowbit::ops
