// Sequences of tensors, and optionals. Where a sequence's items are known while the graph is built,
// as after a split into a fixed number of parts, its readers take them directly, and the passes see
// ordinary tensors. Positions may be negative, and then count from the end.
#pragma once

#include "nodes/checks.h"

namespace lowbit::nodes {

Value* sequence_of(Builder& g, DType type, const std::vector<Value*>& items);
Value* sequence_length(Builder& g, Value* sequence);
Value* sequence_item(Builder& g, Value* sequence, Value* position);
/// A null position means the end, in both.
Value* sequence_with(Builder& g, Value* sequence, Value* item, Value* position);
Value* sequence_without(Builder& g, Value* sequence, Value* position);

/// Joins the items along one of their axes, or along a new one.
Value* joined_sequence(Builder& g, Value* sequence, int64_t axis, bool is_new_axis);
/// Whether `node` joins items that only a run knows along their own first axis.
bool joins_first_axis(const Node* node);

/// `lengths` is a list, or one length for all parts but the last. If it is null, each part is one
/// index, and has the axis only with `keeps_axis`.
Value* split_to_sequence(Builder& g, Value* data, Value* lengths, int64_t axis, bool keeps_axis);

Value* optional_of(Builder& g, Value* content);
Value* empty_optional(Builder& g, TensorType content);
/// Both also take a value that is not optional.
Value* has_content(Builder& g, Value* optional);
Value* content_of(Builder& g, Value* optional);

}  // namespace lowbit::nodes
