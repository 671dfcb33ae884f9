// Attention, and the operators that transformers use beside it.
#pragma once

#include <cmath>

#include "nodes/checks.h"
#include "ops/attention/attention.h"
#include "ops/attention/linear_attention.h"
#include "ops/attention/rotary.h"

namespace lowbit::nodes {

/// Its inputs are the operands of `spec`, in f32 or f64, and then one scalar for each item of
/// `divides`. The scale is divided by that scalar if the item is true, and otherwise multiplied.
NewOp attention_op(ops::AttentionSpec spec, std::vector<bool> divides = {});
bool is_attention(const Node* node);
/// The spec of such a node, with the scalars in `values` taken into its scale.
ops::AttentionSpec attention_spec(const Node& node, const Values& values);

/// Whether a factor can be applied after the scores are summed, with no risk of overflow or
/// underflow.
inline bool is_moderate_scale(double factor) {
  return std::abs(factor) >= 0x1p-20 && std::abs(factor) <= 0x1p20;
}

/// Attention over [batch, heads, sequence, size], in any float type.
struct HeadAttention {
  Value* queries;
  Value* keys;
  Value* values;
  std::vector<Value*> masks = {};  ///< Floats to add, or booleans that are true for what is seen.
  Value* positions = nullptr;
  Value* key_counts = nullptr;
  ops::AttentionSpec spec = {};  ///< What the above do not imply.

  /// Puts cached keys and values, if there are any, before the new ones.
  void prepend(Builder& g, Value* past_keys, Value* past_values);
  Value* add_to(Builder& g) const;
};

/// From [batch, sequence, heads * size] to [batch, heads, sequence, size], and back.
Value* split_heads(Builder& g, Value* value, int64_t heads);
Value* merge_heads(Builder& g, Value* value);

/// Attention reads and writes through strides, and so can do the work of the transposes around it.
/// If `node` is attention and agrees, the input then arrives as it is before being transposed by
/// `order`, or the output is transposed by it.
bool absorb_input_order(const Node& node, size_t input, const AxisOrder& order);
bool absorb_output_order(const Node& node, const AxisOrder& order);

/// The inputs of both are the operands of `spec`.
NewOp rotary_op(const ops::RotarySpec& spec);
NewOp linear_attention_op(const ops::LinearAttentionSpec& spec);

}  // namespace lowbit::nodes
