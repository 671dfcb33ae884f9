// f16 and bf16 are only ways to store a value: nodes compute in f32. A result that the model types
// as 16 bits gets a cast to that type, but later nodes read it from before that cast. So the
// rounding stays only where something needs the stored form, such as an output of the graph.
#pragma once

#include <unordered_map>

#include "graph/graph.h"

namespace lowbit::nodes {

constexpr bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }

/// Pairs the 16-bit values of one graph with their f32 forms.
class HalfValues {
 public:
  explicit HalfValues(graph::Graph& graph) : graph_(graph) {}

  graph::Graph& graph() const { return graph_; }

  /// The f32 result that `value` is the rounding of; null if it is a stored value.
  graph::Value* unrounded(const graph::Value* value) const;
  /// `value` in f32 if it has 16 bits, and otherwise as it is. All readers get the same value.
  graph::Value* widen(const graph::Origin& origin, graph::Value* value);
  /// An f32 result, as the model's `type`.
  graph::Value* narrow(const graph::Origin& origin, graph::Value* result, DType type);

 private:
  graph::Graph& graph_;
  std::unordered_map<const graph::Value*, graph::Value*> unrounded_;
  std::unordered_map<const graph::Value*, graph::Value*> widened_;
};

}  // namespace lowbit::nodes
