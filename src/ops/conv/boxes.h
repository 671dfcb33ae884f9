// Splits a convolution's output into boxes of pixels, and gives each box its input with the padding
// in place, so that kernels need no bounds checks. A box's input is small enough for the cache; an
// image that needs no padding or conversion is read where it lies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/memory.h"
#include "kernels/staging/staging.h"
#include "kernels/table.h"
#include "ops/conv/window.h"
#include "ops/matmul/arithmetic.h"

namespace lowbit::ops {

/// Whole output rows of one plane, or a part of one row; so its pixels are consecutive.
struct Box {
  int64_t image;
  int64_t z;
  int64_t y;
  int64_t x;
  int64_t rows;
  int64_t columns;
  size_t first_pixel;

  size_t pixels() const { return static_cast<size_t>(rows * columns); }
};

class Boxes {
 public:
  /// A kernel that reads a few channels of many pixels lets them lie apart, in different cache
  /// sets.
  enum class Spacing : uint8_t { adjacent, any };

  /// Boxes get about `pixels` pixels. The kernel may read `excess` bytes past its last input.
  Boxes(const WindowGeometry& geometry, const ProductArithmetic& arithmetic, int64_t pixels,
        size_t excess, Spacing spacing, const kernels::Table& table);

  size_t count() const { return count_; }
  Box operator[](size_t index) const;
  size_t most_pixels() const { return static_cast<size_t>(rows_ * columns_); }

  /// The scratch memory that `stage` needs.
  size_t staging_size() const { return staging_size_; }
  /// Marks `staging` as holding no box. Call it before the first box of each input.
  static void clear(std::byte* staging);
  /// Fills `staging` unless it holds this box already, or the box needs no copy. Returns the first
  /// tap of the box's first pixel.
  const std::byte* stage(size_t index, const void* input, std::byte* staging) const;

  /// Roughly the input that a box reads and the one before it does not; worth fetching ahead.
  std::span<const std::byte> fresh_input(size_t index, const void* input) const;

  /// From a box's first tap, the bytes to the first tap of each pixel of a box.
  std::vector<size_t> pixel_offsets() const;
  /// From a pixel's first tap, the bytes to each of its taps, in row-major order.
  std::vector<size_t> tap_offsets() const;

 private:
  /// How one axis of a box's input is laid out.
  struct Layout {
    /// Each window has its own copy of its taps, because the cells between them go unused.
    bool is_gathered = false;
    int64_t cells = 0;
    size_t cell_bytes = 0;
    size_t window_bytes = 0;
    size_t tap_bytes = 0;
  };

  static Layout lay_out(const WindowAxis& axis, int64_t windows, size_t cell_bytes, bool in_place);
  static int64_t input_cell(const WindowAxis& axis, const Layout& layout, int64_t first_window,
                            int64_t cell);
  const std::byte* input_row(const void* input, int64_t image, int64_t z, int64_t y) const;
  void stage_row(const Box& box, const std::byte* row, std::byte* to) const;

  WindowGeometry geometry_;
  kernels::StagingKernels::Copy copy_;
  uint8_t padding_byte_;
  size_t input_pixel_bytes_;
  bool in_place_;
  bool has_gaps_ = false;  // Between the pixels of a staged row.
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  size_t count_ = 0;
  Layout depth_;
  Layout height_;
  Layout width_;
  size_t staging_size_ = kAlignment;  // It opens with the index of the box that it holds.
};

}  // namespace lowbit::ops
