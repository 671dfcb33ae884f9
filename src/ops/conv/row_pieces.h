// The tasks of a depthwise layer: pieces of output rows.
#pragma once

#include <algorithm>
#include <cstddef>

#include "base/parallel.h"
#include "ops/conv/window.h"

namespace lowbit::ops {

struct RowPiece {
  int64_t image;
  int64_t y;
  int64_t x;
  size_t pixels;
  size_t first_pixel;
};

/// Calls `body(piece, thread)` for pieces of at most `columns` pixels that cover a 2-D output.
template <typename Body>
void for_each_row_piece(const WindowGeometry& geometry, int64_t columns, Executor& executor,
                        const Body& body) {
  constexpr int64_t kLeastTaskValues = 8192;
  const int64_t width = geometry.width.output;
  const int64_t height = geometry.height.output;
  const int64_t across = ceil_div(width, columns);
  const auto count = static_cast<size_t>(geometry.batch * height * across);
  const auto grain = static_cast<size_t>(kLeastTaskValues / (columns * geometry.channels));
  parallel_ranges(executor, count, grain, [&](size_t begin, size_t end, int thread) {
    for (auto index = static_cast<int64_t>(begin); index < static_cast<int64_t>(end); ++index) {
      const int64_t row = index / across;
      const int64_t x = index % across * columns;
      body(
          RowPiece{row / height, row % height, x, static_cast<size_t>(std::min(columns, width - x)),
                   static_cast<size_t>(row * width + x)},
          thread);
    }
  });
}

}  // namespace lowbit::ops
