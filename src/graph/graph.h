// Values and nodes, kept in an order in which they can run. Every edit takes constant time for each
// edge that it touches, so a pass that visits each node once is linear.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "graph/op.h"

namespace lowbit::graph {

struct Use {
  Node* node;
  size_t input;
};

struct Value {
  size_t id = 0;  ///< Below `Graph::value_count()`.
  TensorType type;
  std::optional<Tensor> constant = {};  ///< Contiguous.
  Node* producer = nullptr;             ///< Null for constants and the graph's inputs.
  std::vector<Use> uses = {};           ///< Being an output of the graph counts as a use.
  bool was_half = false;                ///< An f32 constant that the model stores in 16 bits.

  /// The node that reads this value, if there is just one use.
  Node* sole_reader() const { return uses.size() == 1 ? uses[0].node : nullptr; }
};

/// The node of the model's file that a node stems from.
struct Origin {
  std::string name;
  std::string op;
  /// Set if its data is f16 or bf16 in the model, which reports show although it computes in f32.
  std::optional<DType> half_type = {};
};

class Node {
 public:
  Origin origin;
  /// What the node does now, with all that was fused into it, such as "Conv+Add+Relu".
  std::string label;
  std::unique_ptr<Op> op;
  /// Set if the first output holds integers that stand for real numbers.
  std::optional<Encoding> output_encoding;

  size_t input_count() const { return inputs_.size(); }
  /// Null if the input is left out.
  Value* input(size_t index) const {
    return index < inputs_.size() ? inputs_[index].value : nullptr;
  }
  const TensorType& input_type(size_t index) const { return inputs_[index].value->type; }
  /// Null unless the input is there and is a constant.
  const Tensor* constant(size_t index) const;
  /// Set if the node reads this input as integers that stand for real numbers.
  std::optional<Encoding> input_encoding(size_t index) const {
    return index < inputs_.size() ? inputs_[index].encoding : std::nullopt;
  }
  void set_input(size_t index, Value* value, std::optional<Encoding> encoding = {});
  /// Leaves an input out, and frees it if it is a constant with no other use.
  void release_input(size_t index);

  const std::vector<Value*>& outputs() const { return outputs_; }
  Value& output(size_t index = 0) const { return *outputs_[index]; }

  /// How to read an input and write the first output: the edge's encoding if it has one, and
  /// otherwise just its element type.
  Encoding reads(size_t index) const {
    return input_encoding(index).value_or(Encoding{input_type(index).dtype});
  }
  Encoding writes() const { return output_encoding.value_or(Encoding{output().type.dtype}); }

  /// The operator as one of graph/traits.h, or null if it lacks that trait.
  template <typename Trait>
  Trait* trait() const {
    return dynamic_cast<Trait*>(op.get());
  }

  /// Sets the outputs' types from the inputs'.
  void infer();

 private:
  friend class Graph;

  struct Input {
    Value* value = nullptr;
    size_t use = 0;  // Its place in the value's uses.
    std::optional<Encoding> encoding = {};
  };

  std::vector<Input> inputs_;
  std::vector<Value*> outputs_;
  std::list<Node>::iterator position_;
  bool removed_ = false;
};

/// The inputs that the node needs by value, if they are all constants.
std::optional<Values> constant_values(const Node& node);

/// The operator of `node`, if there is a node and its operator has that class or trait; or null.
template <typename Class>
Class* op_as(const Node* node) {
  return node ? node->trait<Class>() : nullptr;
}

/// The same for the node that computes `value`.
template <typename Trait>
Trait* producer_trait(const Value* value) {
  return value ? op_as<Trait>(value->producer) : nullptr;
}

[[noreturn]] void fail_at(const Origin& origin, const Error& error);

/// Runs `body`, and names the node in any Error from it.
template <typename Body>
decltype(auto) at_node(const Origin& origin, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail_at(origin, error);
  }
}

/// An operator that is not yet in a graph.
struct NewOp {
  std::string label;  ///< If it is empty, the node takes the name of its origin's operator.
  std::unique_ptr<Op> op;
};

template <typename Class, typename... Arguments>
NewOp make_op(Arguments&&... arguments) {
  return {"", std::make_unique<Class>(std::forward<Arguments>(arguments)...)};
}

inline NewOp named(std::string label, NewOp op) { return {std::move(label), std::move(op.op)}; }

class Graph {
 public:
  Graph();
  Graph(Graph&&) noexcept = default;
  Graph& operator=(Graph&&) noexcept = default;

  /// It belongs to an If or a Loop, and so may never run.
  bool is_body = false;

  Value* add_input(TensorType type);
  Value* add_constant(const Tensor& tensor);
  void add_output(Value* value);

  const std::vector<Value*>& inputs() const { return inputs_; }
  /// The last node, which has no operator. Its inputs are the graph's outputs.
  Node& end() { return nodes_.back(); }
  const Node& end() const { return nodes_.back(); }
  size_t value_count() const { return values_.size(); }

  /// Adds a node just before `next`, and infers its outputs.
  Node& insert(Node& next, const Origin& origin, NewOp op, const std::vector<Value*>& inputs);
  /// Adds a node that reads the first output of `node` and takes over all its uses.
  Node& interpose(Node& node, NewOp op);
  void move_before(Node& node, Node& next);
  /// The node's outputs must have no uses.
  void remove(Node& node);
  /// Frees the constants that no node reads, such as those that only bodies do.
  void release_unused_constants();
  /// Removes a node whose one output equals `value`.
  void replace(Node& node, Value& value);
  /// Removes `reader`, whose work `node` now does as well.
  void fuse(Node& node, Node& reader);

  /// Visits the nodes that exist now, unless they are removed first. `visit` may edit the graph,
  /// and an Error from it names the node.
  void for_each(const std::function<void(Node&)>& visit);
  void for_each_reversed(const std::function<void(Node&)>& visit);

 private:
  Value* add_value(TensorType type);
  void update_order();
  void visit_all(bool is_reversed, const std::function<void(Node&)>& visit);

  std::list<Value> values_;
  std::vector<Value*> inputs_;
  std::list<Node> nodes_;
  std::list<Node> removed_;  // Kept until the next traversal, which may still point at them.
  // The nodes as of the latest traversal. Unlike the list, it lets a traversal fetch ahead.
  std::vector<Node*> order_;
  bool is_order_stale_ = false;  // Nodes were added or moved since.
};

/// Makes every reader of `from` read `to`, with the same encodings.
void move_uses(Value& from, Value& to);

}  // namespace lowbit::graph
