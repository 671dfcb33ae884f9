#include "passes/matching.h"

namespace lowbit::passes {

bool is_scalar_beside(const Value& single, const Value& other) {
  const std::optional<Shape>& shape = other.type.shape;
  return single.type.size() == 1 && single.type.shape->size() <= (shape ? shape->size() : 0);
}

std::optional<double> constant_beside(const Value& single, const Value& other) {
  if (!single.constant || !is_scalar_beside(single, other)) return {};
  return single.constant->item();
}

std::vector<Operands> operands_of(const Value* value, Function function) {
  const Node* node = computed_by(value, function);
  if (node == nullptr) return {};
  const Operands given = {node->input(0), node->input(1)};
  const bool commutes =
      function == Function::add || function == Function::multiply || function == Function::maximum;
  if (!commutes) return {given};
  return {given, {given.second, given.first}};
}

Value* argument_of(const Value* value, Function function) {
  const Node* node = computed_by(value, function);
  return node ? node->input(0) : nullptr;
}

std::optional<Ints> axes_of(const Value* value, Function function) {
  const Node* node = computed_by(value, function);
  const auto* along = node ? node->trait<WorksAlongAxes>() : nullptr;
  return along ? along->axes(*node) : std::nullopt;
}

Node* sole_data_reader(const Value& value) {
  Node* reader = nullptr;
  for (const auto [node, input] : value.uses) {
    if (node->op && node->op->need(*node, input) == Need::shape) continue;
    if (reader != nullptr) return nullptr;
    reader = node;
  }
  return reader;
}

void replace_formula(Graph& graph, Node& last, NewOp op, Value* input) {
  graph.replace(last, graph.insert(last, last.origin, std::move(op), {input}).output());
}

}  // namespace lowbit::passes
