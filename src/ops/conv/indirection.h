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
  /// A table ends with enough repeats of its last entry that a kernel may read `tile` entries at
  /// any window; `tile` is at least the kernel's size.
  Indirection(const WindowAxis& height, const WindowAxis& width, size_t tile);

  /// The entries from one window's first to the next window's, and to the next row's.
  size_t window_step() const { return window_step_; }
  size_t row_step() const { return row_step_; }

  /// The full table has every output row.
  size_t size() const { return size_for(height_.output); }
  /// Writes the part of the full table for the output rows `[first, last)`.
  void build(const PixelSource& source, int64_t first, int64_t last, const std::byte** table) const;

  /// The compressed table has the rows that may touch the top padding, then one row that serves all
  /// middle rows, then those that may touch the bottom padding.
  size_t compressed_size() const { return size_for(top_rows_ + 1 + bottom_rows_); }
  void build_compressed(const PixelSource& source, const std::byte** table) const;

  struct Row {
    size_t first_entry;
    size_t pixel_offset;  ///< Pixels to add to each entry that is not padding.
  };
  /// Where the compressed table describes an output row.
  Row compressed_row(int64_t row) const;

 private:
  size_t size_for(int64_t rows) const;
  void build_row(const PixelSource& source, int64_t row, const std::byte** entries) const;
  void repeat_last_entry(const std::byte** end) const;

  WindowAxis height_;
  WindowAxis width_;
  size_t repeats_;
  int64_t fresh_columns_;
  size_t window_step_;
  size_t row_step_;
  int64_t top_rows_;
  int64_t bottom_rows_;
};

}  // namespace lowbit::ops
