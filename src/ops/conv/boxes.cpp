#include "ops/conv/boxes.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

// Lines that lie a multiple of this apart share at most eight sets of the first-level cache.
constexpr size_t kCrowdingStride = 512;

kernels::StagingKernels::Copy copy_for(DType type, const kernels::StagingKernels& copies) {
  switch (type) {
    case DType::u8:
      return copies.from_u8;
    case DType::s8:
      return copies.from_s8;
    case DType::f16:
      return copies.from_f16;
    default:
      return copies.from_f32;
  }
}

bool stays_inside(const WindowAxis& axis) {
  return axis.pad_begin == 0 && axis.reach(axis.output) <= axis.input;
}

}  // namespace

Boxes::Boxes(const WindowGeometry& geometry, const ProductArithmetic& arithmetic, int64_t pixels,
             size_t excess, Spacing spacing, const kernels::Table& table)
    : geometry_(geometry),
      copy_(copy_for(arithmetic.input_type(), table.staging)),
      padding_byte_(arithmetic.padding_byte()),
      input_pixel_bytes_(storage_size(arithmetic.input_type(), geometry.channels)) {
  const DType kernel_type = arithmetic.is_integer() ? DType::u8 : DType::f32;
  in_place_ = arithmetic.input_type() == kernel_type && excess == 0 &&
              stays_inside(geometry.depth) && stays_inside(geometry.height) &&
              stays_inside(geometry.width);
  columns_ = even_part(geometry.width.output, pixels);
  if (columns_ == geometry.width.output)
    rows_ = even_part(geometry.height.output, pixels / columns_);
  count_ = static_cast<size_t>(geometry.batch * geometry.depth.output *
                               ceil_div(geometry.height.output, rows_) *
                               ceil_div(geometry.width.output, columns_));

  const auto total_bytes = [](const Layout& layout) {
    return checked_mul(static_cast<size_t>(layout.cells), layout.cell_bytes);
  };
  const size_t pixel_bytes = storage_size(kernel_type, geometry.channels);
  has_gaps_ = spacing == Spacing::any && !in_place_ && pixel_bytes % kCrowdingStride == 0;
  width_ = lay_out(geometry.width, columns_, pixel_bytes + (has_gaps_ ? kAlignment : 0), in_place_);
  height_ = lay_out(geometry.height, rows_, total_bytes(width_), in_place_);
  depth_ = lay_out(geometry.depth, 1, total_bytes(height_), in_place_);
  if (!in_place_) staging_size_ = checked_add(total_bytes(depth_), staging_size_ + excess);
}

Boxes::Layout Boxes::lay_out(const WindowAxis& axis, int64_t windows, size_t cell_bytes,
                             bool in_place) {
  const int64_t taps = checked_mul(windows, axis.kernel);
  // Copying unused cells along with the others is quicker than skipping a few bytes.
  const int64_t unused = axis.reach(windows) - taps;
  const bool is_gathered =
      !in_place && unused > 0 &&
      static_cast<double>(unused) * static_cast<double>(std::max<size_t>(cell_bytes, 1)) >
          static_cast<double>(taps) * kAlignment;
  return {
      .is_gathered = is_gathered,
      .cells = in_place ? axis.input : (is_gathered ? taps : axis.reach(windows)),
      .cell_bytes = cell_bytes,
      .window_bytes = cell_bytes * static_cast<size_t>(is_gathered ? axis.kernel : axis.stride),
      .tap_bytes = cell_bytes * static_cast<size_t>(is_gathered ? 1 : axis.dilation),
  };
}

int64_t Boxes::input_cell(const WindowAxis& axis, const Layout& layout, int64_t first_window,
                          int64_t cell) {
  return layout.is_gathered ? axis.cell(first_window + cell / axis.kernel, cell % axis.kernel)
                            : axis.cell(first_window) + cell;
}

Box Boxes::operator[](size_t index) const {
  const int64_t width = geometry_.width.output;
  const int64_t height = geometry_.height.output;
  const int64_t across = ceil_div(width, columns_);
  const int64_t down = ceil_div(height, rows_);
  const auto number = static_cast<int64_t>(index);
  const int64_t x = number % across * columns_;
  const int64_t y = number / across % down * rows_;
  const int64_t plane = number / across / down;
  return {.image = plane / geometry_.depth.output,
          .z = plane % geometry_.depth.output,
          .y = y,
          .x = x,
          .rows = std::min(rows_, height - y),
          .columns = std::min(columns_, width - x),
          .first_pixel = static_cast<size_t>((plane * height + y) * width + x)};
}

const std::byte* Boxes::input_row(const void* input, int64_t image, int64_t z, int64_t y) const {
  const int64_t row = (image * geometry_.depth.input + z) * geometry_.height.input + y;
  return static_cast<const std::byte*>(input) +
         static_cast<size_t>(row * geometry_.width.input) * input_pixel_bytes_;
}

void Boxes::stage_row(const Box& box, const std::byte* row, std::byte* to) const {
  const WindowAxis& axis = geometry_.width;
  const auto stage_cells = [&](int64_t first, int64_t count) {
    const auto pad = [&](size_t cells) {
      if (cells > 0) std::memset(to, padding_byte_, cells * width_.cell_bytes);
      to += cells * width_.cell_bytes;
    };
    const CellRun run = axis.split(first, count);
    pad(run.before);
    const size_t together = has_gaps_ ? 1 : run.inside;
    for (size_t done = 0; done < run.inside; done += together) {
      copy_(row + (static_cast<size_t>(run.first) + done) * input_pixel_bytes_, to,
            together * static_cast<size_t>(geometry_.channels));
      to += together * width_.cell_bytes;
    }
    pad(run.after);
  };
  if (!width_.is_gathered) return stage_cells(axis.cell(box.x), axis.reach(box.columns));
  for (int64_t cell = 0; cell < box.columns * axis.kernel; ++cell) {
    stage_cells(input_cell(axis, width_, box.x, cell), 1);
  }
}

void Boxes::clear(std::byte* staging) { *reinterpret_cast<size_t*>(staging) = ~size_t{0}; }

const std::byte* Boxes::stage(size_t index, const void* input, std::byte* staging) const {
  size_t& staged = *reinterpret_cast<size_t*>(staging);
  staging += kAlignment;
  if (staged == index || input_pixel_bytes_ == 0) return staging;
  const Box box = (*this)[index];
  const auto& [batch, depth, height, width, channels, rank] = geometry_;
  if (in_place_) {
    return input_row(input, box.image, depth.cell(box.z), height.cell(box.y)) +
           static_cast<size_t>(width.cell(box.x)) * input_pixel_bytes_;
  }
  const int64_t rows = height_.is_gathered ? box.rows * height.kernel : height.reach(box.rows);
  for (int64_t plane = 0; plane < depth_.cells; ++plane) {
    const int64_t z = input_cell(depth, depth_, box.z, plane);
    std::byte* to = staging + static_cast<size_t>(plane) * depth_.cell_bytes;
    for (int64_t row = 0; row < rows; ++row, to += height_.cell_bytes) {
      const int64_t y = input_cell(height, height_, box.y, row);
      if (depth.holds(z) && height.holds(y)) {
        stage_row(box, input_row(input, box.image, z, y), to);
      } else {
        std::memset(to, padding_byte_, height_.cell_bytes);
      }
    }
  }
  staged = index;
  return staging;
}

std::span<const std::byte> Boxes::fresh_input(size_t index, const void* input) const {
  const auto& [batch, depth, height, width, channels, rank] = geometry_;
  if (index >= count_ || height.stride > height.kernel || width.stride > width.kernel) return {};
  const Box box = (*this)[index];
  const auto last_cell = [](const WindowAxis& axis, int64_t window) {
    return std::max<int64_t>(std::min(axis.cell(window, axis.kernel - 1), axis.input - 1), 0);
  };
  const int64_t z = last_cell(depth, box.z);
  const int64_t top = box.y == 0 && box.x == 0 ? 0 : last_cell(height, box.y);
  const std::byte* begin =
      input_row(input, box.image, z, top) +
      static_cast<size_t>(std::max<int64_t>(width.cell(box.x), 0)) * input_pixel_bytes_;
  const std::byte* end =
      input_row(input, box.image, z, last_cell(height, box.y + box.rows - 1)) +
      static_cast<size_t>(last_cell(width, box.x + box.columns - 1)) * input_pixel_bytes_;
  return {begin, std::max(begin, end)};
}

std::vector<size_t> Boxes::pixel_offsets() const {
  std::vector<size_t> offsets;
  offsets.reserve(most_pixels());
  for (size_t y = 0; y < static_cast<size_t>(rows_); ++y) {
    for (size_t x = 0; x < static_cast<size_t>(columns_); ++x) {
      offsets.push_back(y * height_.window_bytes + x * width_.window_bytes);
    }
  }
  return offsets;
}

std::vector<size_t> Boxes::tap_offsets() const {
  std::vector<size_t> offsets;
  for (size_t z = 0; z < static_cast<size_t>(geometry_.depth.kernel); ++z) {
    for (size_t y = 0; y < static_cast<size_t>(geometry_.height.kernel); ++y) {
      for (size_t x = 0; x < static_cast<size_t>(geometry_.width.kernel); ++x) {
        offsets.push_back(z * depth_.tap_bytes + y * height_.tap_bytes + x * width_.tap_bytes);
      }
    }
  }
  return offsets;
}

}  // namespace lowbit::ops
