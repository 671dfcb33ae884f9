// Helpers for passes that look for a pattern of nodes.
#pragma once

#include <optional>
#include <vector>

#include "graph/function.h"
#include "nodes/copy/copy.h"
#include "passes/passes.h"

namespace lowbit::passes {

/// Whether `single` has one element, and broadcasting against it leaves `other` as it is.
bool is_scalar_beside(const Value& single, const Value& other);

/// The element of a constant that `is_scalar_beside` the other value.
std::optional<double> constant_beside(const Value& single, const Value& other);

struct Operands {
  Value* first;
  Value* second;
};

/// The operands of `value` if it is computed by `function`: in both orders if it commutes.
std::vector<Operands> operands_of(const Value* value, Function function);

/// The first input of the node that computes `value` by `function`; or null.
Value* argument_of(const Value* value, Function function);

/// The axes of the reduction or softmax that computes `value` by `function`.
std::optional<Ints> axes_of(const Value* value, Function function);

/// The only node that reads the elements of `value`, or null. Readers of its shape do not count.
Node* sole_data_reader(const Value& value);

/// Puts a new node in the place of `last`, the end of a formula. Its other nodes may now be dead.
void replace_formula(Graph& graph, Node& last, NewOp op, Value* input);

}  // namespace lowbit::passes
