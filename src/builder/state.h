// What a `GraphBuilder` holds: the graph so far, the bodies that are open, and the meaning of each
// handle that it gave out.
#pragma once

#include <deque>
#include <unordered_map>

#include "base/function_ref.h"
#include "graph/control_flow.h"
#include "graph/model.h"
#include "lowbit/graph_builder.h"
#include "nodes/half_values.h"
#include "ops/quantize/gguf_matrix.h"

namespace lowbit::builder {

/// A value of a graph, as opposed to the handle to it.
using Term = graph::Value*;
using Terms = std::vector<Term>;

/// What a handle stands for.
struct Entry {
  Term term = nullptr;  ///< Null for a constant, which each graph gets when it first reads it.
  std::optional<Encoding> encoding = {};
  std::optional<Tensor> constant = {};         ///< With its parameters, if it is quantized.
  std::optional<ops::GgufLayout> layout = {};  ///< Set if the constant is a matrix's panels.
  size_t depth = 0;                            ///< Of the scope that it was made in,
  size_t scope = 0;                            ///< and that scope's number.

  graph::TensorType type() const {
    return term ? term->type : graph::TensorType{constant->dtype(), constant->shape()};
  }
  bool is_quantized() const { return encoding || (constant && constant->is_quantized()); }
};

/// The model's graph, or a body that is being built.
struct Scope {
  size_t number = 0;
  graph::Body body = {};
  nodes::HalfValues halves{body.graph};
  /// Its own terms for constants' entries and for the terms of the scope around it.
  std::unordered_map<const void*, Term> adopted = {};
  std::unordered_map<const void*, Term> dequantized = {};  ///< By entry.
};

class Call;

class State {
 public:
  State();

  /// Runs one operator's `work`, under a new node's name, which errors get too. A failed call
  /// leaves only nodes that nothing reads.
  Value call(std::string_view op, FunctionRef<Value(Call&)> work);
  std::vector<Value> call_for_list(std::string_view op,
                                   FunctionRef<std::vector<Value>(Call&)> work);

  /// Throws unless the handle is this builder's, and can be read here. `role` names it.
  const Entry& entry(Value value, std::string_view role) const;
  Value add(Entry entry);
  /// The entry's term in the innermost scope.
  Term term_of(const Entry& entry);

  /// Throws if the builder is used up.
  Scope& innermost();
  /// The same, and throws if a body is open.
  graph::Graph& outermost_graph();
  void open_scope();
  void close_scope() { scopes_.pop_back(); }

  /// Uses the builder up. Nodes that nothing reads may be unfinished, and must be removed first.
  graph::Model take_model();

  std::string next_name;    ///< Of the next call's nodes, if it is not empty.
  std::string name_prefix;  ///< Of the names that are made up otherwise.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  uint32_t random_nodes = 0;

 private:
  void check_usable() const;
  Term captured(Term term, size_t depth);

  uint32_t serial_;
  size_t calls_ = 0;
  size_t scopes_opened_ = 0;
  std::deque<Scope> scopes_;
  std::deque<Entry> entries_;
};

}  // namespace lowbit::builder
