// Puts each tile of a box before the guard. Tiles overlap by whole squares of 2 x 2 pixels, so the
// box is measured once, in such squares.
#pragma once

#include <span>

#include "ops/conv/boxes.h"
#include "ops/conv/layer.h"
#include "ops/conv/winograd_guard.h"

namespace lowbit::ops {

class TileSurvey {
 public:
  /// `geometry` is in pixels, and `boxes` in tiles of `tile` x `tile` outputs.
  TileSurvey(const Layer& layer, const WindowGeometry& geometry, size_t tile, const Boxes& boxes);

  size_t scratch_size() const { return scratch_size_; }
  /// `input` is the staged box. Without a guard, all tiles pass.
  void run(const WinogradGuard* guard, const Box& box, const std::byte* input,
           std::byte* scratch) const;
  /// After `run`, whether each tile may take Winograd's method.
  static std::span<const bool> passed(const Box& box, const std::byte* scratch) {
    return {reinterpret_cast<const bool*>(scratch), box.pixels()};
  }

 private:
  size_t squares_along(int64_t tiles) const { return static_cast<size_t>(tiles * tile_ / 2 + 1); }
  bool has_room(const WindowAxis& axis, int64_t tile) const;
  void measure(const WinogradGuard& guard, const Box& box, const std::byte* input,
               std::byte* scratch) const;

  const kernels::WinogradKernels& kernels_;
  WindowAxis height_;
  WindowAxis width_;
  int64_t tile_;
  size_t row_bytes_;
  size_t pixel_bytes_;
  // The scratch memory holds the verdicts, the offsets of the columns, and the squares' levels.
  size_t columns_at_;
  size_t levels_at_;
  size_t scratch_size_;
};

}  // namespace lowbit::ops
