#include "ops/conv/indirection.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lowbit::ops {

Indirection::Indirection(const WindowAxis& height, const WindowAxis& width)
    : height_(height),
      width_(width),
      fresh_columns_(width.dilation == 1 ? std::min(width.stride, width.kernel) : width.kernel),
      window_stride_(static_cast<size_t>(fresh_columns_ * height.kernel)),
      row_stride_(checked_add(checked_mul(window_stride_, static_cast<size_t>(width.output - 1)),
                              static_cast<size_t>(height.kernel * width.kernel))),
      top_rows_(std::min(ceil_div(height.pad_begin, height.stride), height.output)),
      bottom_rows_(std::min(ceil_div(height.pad_end, height.stride), height.output)) {}

size_t Indirection::compressed_size() const {
  return checked_mul(static_cast<size_t>(top_rows_ + 1 + bottom_rows_), row_stride_);
}

void Indirection::build_row(const PixelSource& source, int64_t row,
                            const std::byte** entries) const {
  for (int64_t window = 0; window < width_.output; ++window) {
    const int64_t shared_columns = window == 0 ? 0 : width_.kernel - fresh_columns_;
    for (int64_t column = shared_columns; column < width_.kernel; ++column) {
      const int64_t x = width_.cell(window, column);
      for (int64_t tap = 0; tap < height_.kernel; ++tap) {
        const int64_t y = height_.cell(row, tap);
        *entries++ =
            width_.holds(x) && height_.holds(y)
                ? source.image + static_cast<size_t>(y * width_.input + x) * source.pixel_bytes
                : source.padding;
      }
    }
  }
}

void Indirection::build_compressed(const PixelSource& source, const std::byte** table) const {
  for (int64_t row = 0; row <= top_rows_; ++row, table += row_stride_) {
    build_row(source, std::min(row, height_.output - 1), table);  // There may be no middle row.
  }
  for (int64_t row = height_.output - bottom_rows_; row < height_.output;
       ++row, table += row_stride_) {
    build_row(source, row, table);
  }
}

Indirection::Row Indirection::compressed_row(int64_t row) const {
  const auto entry_of = [&](int64_t slot) { return static_cast<size_t>(slot) * row_stride_; };
  const int64_t into_bottom = row - (height_.output - bottom_rows_);
  if (row < top_rows_) return {entry_of(row), 0};
  if (into_bottom >= 0) return {entry_of(top_rows_ + 1 + into_bottom), 0};
  return {entry_of(top_rows_),
          static_cast<size_t>((row - top_rows_) * height_.stride * width_.input)};
}

}  // namespace lowbit::ops
