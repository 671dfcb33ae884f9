// Traits with which an operator tells what it computes, for passes that look for a formula.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace lowbit::graph {

/// The inputs of `where` are the condition and the choices for true and false.
enum class Function : uint8_t {
  other,
  add,
  subtract,
  multiply,
  divide,
  power,
  maximum,  ///< Of two inputs.
  where,
  is_nan,
  cast,
  abs,
  reciprocal,
  sqrt,
  erf,
  tanh,
  exp,
  log,
  sum,
  max,  ///< The reduction.
  mean,
  softmax,
  matmul,
};

struct Computes {
  /// `other` too once the node does more, such as a fused clamp.
  virtual Function function(const Node& node) const = 0;
};

/// Each output element depends only on the input elements that broadcast to its place.
struct Elementwise {
  virtual ~Elementwise() = default;
};

/// A reduction that keeps its input's rank, or a softmax.
struct WorksAlongAxes {
  /// In increasing order and counted from the end, so that the last axis is -1. Absent if they are
  /// not known, or are dropped from the output.
  virtual std::optional<Ints> axes(const Node& node) const = 0;
};

/// `other` as well for a node that reads or writes integers through an encoding.
inline Function function_of(const Node& node) {
  const auto* computes = node.trait<Computes>();
  const bool is_encoded = node.output_encoding || node.input_encoding(0);
  return computes && !is_encoded ? computes->function(node) : Function::other;
}

/// The node that computes `value`, if it does so by `function`; or null.
inline Node* computed_by(const Value* value, Function function) {
  Node* producer = value ? value->producer : nullptr;
  return producer && function_of(*producer) == function ? producer : nullptr;
}

}  // namespace lowbit::graph
