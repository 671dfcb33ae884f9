// `softmax(scale * Q K^T, masked) V` in f32, without ever holding all the scores.
#pragma once

#include <array>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

/// An operand that is broadcast against the scores.
struct ScoreMask {
  enum Kind : uint8_t {
    add,           ///< f32.
    keep_if_true,  ///< Boolean; the other scores become `fill`.
    keep_if_false,
  };
  Kind kind = add;
  float fill = -std::numeric_limits<float>::infinity();

  bool operator==(const ScoreMask&) const = default;
};

/// A row of scores may have no softmax, for example if all are -inf. This says which such rows give
/// zeros instead of NaN.
enum class ZeroRows : uint8_t {
  none,
  masked,  ///< Those that are all -inf. A mask's -inf then also hides a score of NaN or +inf.
  all,
};

enum class AttentionResult : uint8_t {
  values,   ///< [..., queries, value size].
  scores,   ///< [..., queries, keys], before the softmax.
  weights,  ///< The same, after it.
};

/// The operands are Q [..., queries, depth], K [..., keys, depth], V [..., keys, value size], the
/// masks, and then the sinks, the positions and the key counts, if any. Leading axes broadcast.
struct AttentionSpec {
  /// How to transpose Q, K and V into the above; empty for not at all. The last axis must stay
  /// last, or for K be one of the last two.
  std::array<std::vector<int>, 3> input_orders = {};
  /// How to transpose the result into the output. The last axis must stay last.
  std::vector<int> output_order = {};
  /// Q, K and V are [batch, heads, ...] and nothing enlarges Q. Neighbouring heads of Q may share a
  /// head of K and V.
  bool has_heads = false;
  /// With heads: a mask may end early, which hides the keys after it. Otherwise it has every key.
  bool pads_masks = true;
  std::optional<float> scale = {};  ///< `1 / sqrt(depth)` if absent.
  float softcap = 0;                ///< Applied before the masks, if positive.
  std::vector<ScoreMask> masks = {};
  /// How many keys before and after its own position a query sees; all, if negative.
  int64_t look_back = -1;
  int64_t look_ahead = -1;
  /// With heads: one more score for each head, which takes part in the softmax but has no value.
  bool has_sinks = false;
  /// With heads: s64, one value or one for each item of the batch. The first query's position among
  /// the keys, which otherwise is 0; and how many of the keys are in use.
  bool has_positions = false;
  bool has_key_counts = false;
  ZeroRows zero_rows = ZeroRows::none;
  AttentionResult result = AttentionResult::values;

  bool operator==(const AttentionSpec&) const = default;
};

std::unique_ptr<Prepared> prepare_attention(AttentionSpec spec,
                                            const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
