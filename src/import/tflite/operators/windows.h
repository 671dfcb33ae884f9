// The windows of convolutions and pools.
#pragma once

#include "import/tflite/operation.h"
#include "ops/conv/transposed_convolution.h"

namespace lowbit::tflite {

/// For options that start with the padding and the strides along the width and the height.
inline ops::Window planar_window(const Table& options) {
  enum { kPadding, kStrideWidth, kStrideHeight };
  const bool is_valid = options.flag(kPadding);
  return {.strides = {options.integer(kStrideHeight), options.integer(kStrideWidth)},
          .auto_pad = is_valid ? ops::AutoPad::none : ops::AutoPad::same_upper};
}

}  // namespace lowbit::tflite
