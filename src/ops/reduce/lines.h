// A row-major tensor as its lines along one axis.
#pragma once

#include <algorithm>
#include <span>

#include "base/parallel.h"
#include "tensor/shape.h"

namespace lowbit::ops {

struct Lines {
  /// With `flattens`, all axes from `axis` on count as one.
  Lines(std::span<const int64_t> shape, int64_t signed_axis, bool flattens = false)
      : axis(normalize_axis(signed_axis, shape.size())),
        length(static_cast<size_t>(flattens ? element_count(shape.subspan(axis)) : shape[axis])),
        stride(flattens ? 1 : static_cast<size_t>(element_count(shape.subspan(axis + 1)))),
        count(checked_mul(static_cast<size_t>(element_count(shape.first(axis))), stride)) {}

  /// Where a line starts in a tensor that differs only in having lines of `line_length`.
  size_t start(size_t line, size_t line_length) const {
    return line / stride * line_length * stride + line % stride;
  }

  /// Calls `body(line, thread)` for each line that has elements.
  template <typename Body>
  void for_each(Executor& executor, const Body& body) const {
    constexpr size_t kElementsPerTask = 4096;
    if (length == 0) return;
    parallel_ranges(executor, count, ceil_div(kElementsPerTask, length),
                    [&](size_t begin, size_t end, int thread) {
                      for (size_t line = begin; line < end; ++line) body(line, thread);
                    });
  }

  size_t axis;
  size_t length;
  size_t stride;  ///< From one element of a line to the next.
  size_t count;
};

}  // namespace lowbit::ops
