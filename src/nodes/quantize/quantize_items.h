// Quantizing each row or image to u8 with a scale and a zero point of its own, in each run.
#pragma once

#include "nodes/checks.h"

namespace lowbit::nodes {

/// A level stands for `level * scale + offset`. The last two broadcast against the levels.
struct QuantizedItems {
  Value* levels;
  Value* scales;
  Value* offsets;
};

/// An item is the last `axes` axes. Uses the node that already does this to `x`, if there is one.
QuantizedItems quantize_items(Builder& g, Value* x, size_t axes);

}  // namespace lowbit::nodes
