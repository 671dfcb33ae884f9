// The nodes that only a `graph::Decoder` has.
#pragma once

#include "graph/decoder.h"
#include "nodes/checks.h"
#include "ops/attention/cached_attention.h"
#include "ops/attention/rotary_angles.h"

namespace lowbit::nodes {

/// Its inputs are the f32 queries, keys and values of the new tokens, each [1, rows, heads * size],
/// and the decoder's `caches`. It gets a new layer of the decoder's cache, whatever the spec's is.
NewOp cached_attention_op(Decoder& decoder, ops::CachedAttentionSpec spec);

/// Its inputs are the decoder's `positions` and `is_long`. Its outputs are the cosines and the
/// sines for `rotary_op`.
NewOp rotary_angles_op(ops::RotaryFrequencies frequencies);

}  // namespace lowbit::nodes
