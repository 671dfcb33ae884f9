// Small steps for passes that look for a pattern.
#pragma once

#include <optional>
#include <vector>

#include "graph/function.h"
#include "graph/traits.h"

namespace lowbit::passes {

/// Whether `single` has one element, and broadcasting against it leaves `other` as it is.
bool is_scalar_beside(const graph::Value& single, const graph::Value& other);

/// The element of a constant that `is_scalar_beside` the other value.
std::optional<double> constant_beside(const graph::Value& single, const graph::Value& other);

struct Operands {
  graph::Value* first;
  graph::Value* second;
};

/// The operands of `value` if it is computed by `function`: in both orders if it commutes.
std::vector<Operands> operands_of(const graph::Value* value, graph::Function function);

/// The first input of the node that computes `value` by `function`; or null.
graph::Value* argument_of(const graph::Value* value, graph::Function function);

/// The axes of the reduction or softmax that computes `value` by `function`.
std::optional<graph::Ints> axes_of(const graph::Value* value, graph::Function function);

/// The order of `node`, if it is there and is a transpose of a known rank.
std::optional<graph::AxisOrder> transpose_order(const graph::Node* node);

/// The one node that needs the elements of `value`, if there is just one use but for its shape.
graph::Node* sole_data_reader(const graph::Value& value);

/// Puts a new node in the place of `last`, the end of a formula. Its other nodes may now be dead.
void replace_formula(graph::Graph& graph, graph::Node& last, graph::NewOp op, graph::Value* input);

}  // namespace lowbit::passes
