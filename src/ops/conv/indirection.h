// Tables of pointers to the input pixels under each window, through which depthwise kernels read.
//
// For each output row, a table lists the windows' columns from left to right, each from top to
// bottom. Neighbouring windows share the columns that they have in common. Padding points at one
// shared pixel of zeros.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/conv/window.h"

namespace lowbit::ops {

struct PixelSource {
  const std::byte* image;
  size_t pixel_bytes;
  const std::byte* padding;
};

class Indirection {
 public:
  Indirection(const WindowAxis& height, const WindowAxis& width);

  /// The entries from one window's first to the next window's.
  size_t window_stride() const { return window_stride_; }

  /// The table has the rows that may touch the top padding, then one row that serves all
  /// middle rows, then those that may touch the bottom padding.
  size_t compressed_size() const;
  void build_compressed(const PixelSource& source, const std::byte** table) const;

  struct Row {
    size_t first_entry;
    size_t pixel_offset;  ///< Pixels to add to each entry that is not padding.
  };
  /// Where the table describes an output row.
  Row compressed_row(int64_t row) const;

 private:
  void build_row(const PixelSource& source, int64_t row, const std::byte** entries) const;

  WindowAxis height_;
  WindowAxis width_;
  int64_t fresh_columns_;
  size_t window_stride_;
  size_t row_stride_;
  int64_t top_rows_;
  int64_t bottom_rows_;
};

}  // namespace lowbit::ops
