#include "ops/copy/generators.h"

#include <algorithm>
#include <cmath>

#include "ops/copy/movement.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

int64_t checked_count(double count) {
  if (!(count < 0x1p62)) fail(ErrorCode::limit_exceeded, "the range has ", count, " elements");
  return static_cast<int64_t>(std::max(count, 0.0));
}

}  // namespace

Tensor real_range(double start, double limit, double delta) {
  const int64_t count = checked_count(std::ceil((limit - start) / delta));
  Tensor result = Tensor::empty(DType::f64, {count});
  auto* next = result.data<double>();
  for (int64_t i = 0; i < count; ++i) next[i] = start + static_cast<double>(i) * delta;
  return result;
}

// Unsigned, since the distance between two s64 values need not fit one.
Tensor integer_range(int64_t start, int64_t limit, int64_t delta) {
  const auto first = static_cast<uint64_t>(start);
  const auto step = static_cast<uint64_t>(delta);
  const uint64_t distance = static_cast<uint64_t>(limit) - first;
  uint64_t count = 0;
  if (delta > 0 && limit > start) count = ceil_div(distance, step);
  if (delta < 0 && limit < start) count = ceil_div(-distance, -step);
  Tensor result = Tensor::empty(DType::s64, {checked_count(static_cast<double>(count))});
  auto* next = result.data<int64_t>();
  for (uint64_t i = 0; i < count; ++i) next[i] = static_cast<int64_t>(first + i * step);
  return result;
}

Step diagonal_step(DType type, const Shape& shape, int64_t offset, Fill one) {
  Step step = fill_step(type, shape, {});
  step.run = [size = element_size(type), rows = shape[0], columns = shape[1], one,
              diagonal = std::clamp(offset, -shape[0], shape[1]),
              clear = step.run](const Buffers& buffers, Executor& executor) {
    clear(buffers, executor);
    for (int64_t row = std::max<int64_t>(-diagonal, 0); row < std::min(rows, columns - diagonal);
         ++row) {
      const auto at = static_cast<size_t>(row * columns + row + diagonal);
      one(output_bytes(buffers) + at * size, size);
    }
  };
  return step;
}

Step one_hot_step(DType type, const Shape& shape, size_t axis, Fill off, Fill on) {
  Step step = fill_step(type, shape, off);
  const size_t inner = count_of(shape, axis + 1, shape.size());
  step.run = [depth = shape[axis], on, inner, size = element_size(type), clear = step.run,
              count = count_of(shape, 0, axis) * inner](const Buffers& buffers,
                                                        Executor& executor) {
    clear(buffers, executor);
    const Indices indices(DType::s64, buffers.inputs[0]);
    const auto length = static_cast<size_t>(depth);
    for (size_t i = 0; i < count; ++i) {
      const size_t index = indices.on_axis(i, depth);
      if (index >= length) continue;
      on(output_bytes(buffers) + ((i / inner * length + index) * inner + i % inner) * size, size);
    }
  };
  return step;
}

}  // namespace lowbit::ops
