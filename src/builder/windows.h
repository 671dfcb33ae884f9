#pragma once

#include "base/error.h"
#include "lowbit/graph_options.h"
#include "ops/conv/window.h"

namespace lowbit::builder {

inline ops::Window window_of(const Shape& kernel, const WindowOptions& options) {
  require(!options.same_padding || options.padding.empty(),
          "padding and same_padding cannot both be given");
  return {kernel, options.strides, options.dilations, options.padding,
          options.same_padding ? ops::AutoPad::same_upper : ops::AutoPad::none};
}

}  // namespace lowbit::builder
