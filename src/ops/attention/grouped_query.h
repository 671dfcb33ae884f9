// One attention layer of a decoder whose key-value cache passes through the model: it rotates the
// queries and the keys, appends the new keys and values to the cache, and attends.
#pragma once

#include <bitset>

#include "ops/attention/attention.h"

namespace lowbit::ops {

struct GroupedQueryInput {
  enum Index : uint8_t {
    /// f32 [batch, tokens, heads * size]. Without keys, each row goes on with the keys and values.
    kQueries,
    /// f32 [batch, tokens, key heads * size]. With no tokens, the past holds them already.
    kKeys,
    kValues,
    /// [batch, key heads, rows, size] of the cache's type. Rows after those in use are never read.
    kPastKeys,
    kPastValues,
    kLastPlaces,  ///< s32 [batch]: the tokens so far, with the new ones, less 1.
    kTotal,       ///< One s32: at least the most tokens of any sequence. It is not an operand.
    kCosines,     ///< f32 [positions, rotated channels / 2].
    kSines,
    /// s64 [batch, tokens], for the rotation. In a first prompt, the first is the start for all.
    kPositions,
    kBias,   ///< f32 [batch or 1, heads or 1, tokens, total], added to the scores.
    kSinks,  ///< f32 [heads]; see `AttentionSpec::has_sinks`.
    /// f32, for a cache of integers: one value, or [key heads * size].
    kKeyScales,
    kValueScales,
    kNewCounts,  ///< s32 [batch]: how many of the new tokens are not padding.
    kCount,
  };
};

struct GroupedQuerySpec {
  int64_t heads = 1;
  int64_t key_heads = 1;
  std::optional<float> scale = {};  ///< `1 / sqrt(size)` if absent.
  float softcap = 0;
  bool is_causal = true;
  int64_t window = -1;       ///< The keys that a query sees, with its own; all, if negative.
  bool interleaved = false;  ///< As in `RotarySpec`.
  DType cache = DType::f32;  ///< See `CacheRows`.
  /// The cache keeps its size. When it is full, all but the last `window - 1` tokens leave it.
  bool evicts = false;
  /// Unless it is `values`, there is a fourth output of [batch, heads, tokens, total], with zeros
  /// for the keys that a query does not see.
  AttentionResult extra = AttentionResult::values;
};

/// The inputs that are there, which are the operands in this order.
using GroupedQueryOperands = std::bitset<GroupedQueryInput::kCount>;

struct GroupedQueryStep {
  Step step;  ///< Its first output is [batch, tokens, heads * size].
  /// Those of the present keys, the present values, and perhaps the extra output.
  std::vector<Shape> further_shapes;
};

/// The present cache has `total` rows, or those of the past if that has more or `evicts`. `run`
/// throws if a length or a position is out of range.
GroupedQueryStep grouped_query_step(const GroupedQuerySpec& spec, GroupedQueryOperands operands,
                                    int64_t total, std::span<const Shape> shapes,
                                    const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
