#include "ops/conv/winograd_survey.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lowbit::ops {
namespace {

using kernels::Levels;

Levels joined(const Levels* squares, size_t side, size_t stride) {
  Levels all = squares[0];
  for (size_t y = 0; y < side; ++y, squares += stride) {
    for (size_t x = 0; x < side; ++x) {
      all = {std::max(all.peak, squares[x].peak), std::min(all.floor, squares[x].floor)};
    }
  }
  return all;
}

}  // namespace

TileSurvey::TileSurvey(const Layer& layer, const WindowGeometry& geometry, size_t tile,
                       const Boxes& boxes)
    : kernels_(layer.table.float_winograd),
      height_(geometry.height),
      width_(geometry.width),
      tile_(static_cast<int64_t>(tile)),
      row_bytes_(boxes.tap_offsets()[tile + 2]),
      pixel_bytes_(boxes.tap_offsets()[1]),
      columns_at_(round_up(boxes.most_pixels(), kAlignment)) {
  const Box largest = boxes[0];
  const size_t across = squares_along(largest.columns);
  levels_at_ = columns_at_ + 2 * across * sizeof(size_t);
  scratch_size_ =
      round_up(levels_at_ + squares_along(largest.rows) * across * sizeof(Levels), kAlignment);
}

// Whether each of the tile's windows has two cells inside the image, as the weak gains assume.
bool TileSurvey::has_room(const WindowAxis& axis, int64_t tile) const {
  const int64_t last = std::min((tile + 1) * tile_, axis.output) - 1;
  return axis.input >= 2 && axis.holds(axis.cell(tile * tile_, 1)) &&
         axis.holds(axis.cell(last, 1));
}

// Padding has no level of its own, so the nearest pixel of the image stands in for it.
void TileSurvey::measure(const WinogradGuard& guard, const Box& box, const std::byte* input,
                         std::byte* scratch) const {
  const auto nearest = [&](const WindowAxis& axis, int64_t first_tile, size_t squares) {
    const int64_t start = axis.cell(first_tile * tile_);
    const int64_t last = 2 * static_cast<int64_t>(squares) - 1;
    return [low = std::clamp<int64_t>(-start, 0, last),
            high = std::clamp<int64_t>(axis.input - 1 - start, 0, last)](size_t cell) {
      return static_cast<size_t>(std::min(std::max(static_cast<int64_t>(cell), low), high));
    };
  };
  const size_t down = squares_along(box.rows);
  const size_t across = squares_along(box.columns);
  const auto row = nearest(height_, box.y, down);
  const auto column = nearest(width_, box.x, across);
  auto* columns = reinterpret_cast<size_t*>(scratch + columns_at_);
  for (size_t x = 0; x < 2 * across; ++x) columns[x] = column(x) * pixel_bytes_;
  auto* levels = reinterpret_cast<Levels*>(scratch + levels_at_);
  for (size_t y = 0; y < down; ++y) {
    kernels_.measure(
        {input + row(2 * y) * row_bytes_, input + row(2 * y + 1) * row_bytes_, columns, across},
        guard.gains(), levels + y * across);
  }
}

void TileSurvey::run(const WinogradGuard* guard, const Box& box, const std::byte* input,
                     std::byte* scratch) const {
  auto* passed = reinterpret_cast<bool*>(scratch);
  if (guard == nullptr) {
    std::fill_n(passed, box.pixels(), true);
    return;
  }
  measure(*guard, box, input, scratch);
  const size_t across = squares_along(box.columns);
  const size_t side = squares_along(1);
  const auto* row = reinterpret_cast<const Levels*>(scratch + levels_at_);
  for (int64_t y = box.y; y < box.y + box.rows; ++y, row += (side - 1) * across) {
    const bool row_has_room = has_room(height_, y);
    const Levels* squares = row;
    for (int64_t x = box.x; x < box.x + box.columns; ++x, squares += side - 1) {
      *passed++ =
          row_has_room && has_room(width_, x) && guard->passes(joined(squares, side, across));
    }
  }
}

}  // namespace lowbit::ops
