#pragma once

#include "ops/attention/attention.h"

namespace lowbit::ops {

/// Attention of f64 in a fallback loop, a row of scores at a time. Masks that add are f64 too. Rows
/// that are all masked give zeros.
Step fallback_attention_step(const AttentionSpec& spec, std::span<const Shape> inputs);

}  // namespace lowbit::ops
