#include "graph/graph.h"

#include <algorithm>

#include "base/memory_account.h"
#include "base/prefetch.h"
#include "graph/shape_limits.h"
#include "ops/weight_buffer.h"

namespace lowbit::graph {
namespace {

// Estimates for the memory limit: what each of these costs for the life of a session, including its
// part of one execution.
constexpr size_t kNodeBytes = 640;
constexpr size_t kEdgeBytes = 96;
constexpr size_t kValueBytes = 320;

void redirect(const std::vector<Use>& uses, Value& to) {
  for (const auto [node, input] : uses) node->set_input(input, &to, node->input_encoding(input));
}

}  // namespace

const Tensor* Node::constant(size_t index) const {
  const Value* value = input(index);
  return value && value->constant ? &*value->constant : nullptr;
}

void Node::set_input(size_t index, Value* value, std::optional<Encoding> encoding) {
  if (index >= inputs_.size()) inputs_.resize(index + 1);
  Input& edge = inputs_[index];
  if (edge.value != nullptr) {
    const Use last = edge.value->uses.back();
    edge.value->uses[edge.use] = last;
    last.node->inputs_[last.input].use = edge.use;
    edge.value->uses.pop_back();
  }
  edge = {value, value ? value->uses.size() : 0, encoding};
  if (value != nullptr) value->uses.push_back({this, index});
}

void Node::release_input(size_t index) {
  Value* value = input(index);
  if (value == nullptr) return;
  set_input(index, nullptr);
  if (value->uses.empty()) value->constant.reset();
}

void Node::infer() {
  std::vector<TensorType> types = op->infer(*this);
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i].shape) check_limits(*types[i].shape);
    outputs_[i]->type = std::move(types[i]);
  }
}

std::optional<Values> constant_values(const Node& node) {
  Values values{std::vector<const Tensor*>(node.input_count())};
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (!node.input(i) || node.op->need(node, i) != Need::value) continue;
    if (!node.constant(i)) return {};
    values.tensors[i] = node.constant(i);
  }
  return values;
}

void fail_at(const Origin& origin, const Error& error) {
  fail(error.code(), "node \"", origin.name, "\" (", origin.op, "): ", error.what());
}

void move_uses(Value& from, Value& to) { redirect(std::vector(from.uses), to); }

Graph::Graph() : nodes_(1) { end().position_ = nodes_.begin(); }

Value* Graph::add_value(TensorType type) {
  if (type.shape) check_limits(*type.shape);
  charge_memory(kValueBytes);
  values_.push_back({.id = values_.size(), .type = std::move(type)});
  return &values_.back();
}

Value* Graph::add_input(TensorType type) {
  return inputs_.emplace_back(add_value(std::move(type)));
}

Value* Graph::add_constant(const Tensor& tensor) {
  Value* value = add_value({tensor.dtype(), tensor.shape()});
  value->constant = ops::shared_constant(tensor.contiguous());
  return value;
}

void Graph::add_output(Value* value) { end().set_input(end().input_count(), value); }

Node& Graph::insert(Node& next, const Origin& origin, NewOp op, const std::vector<Value*>& inputs) {
  charge_memory(kNodeBytes + origin.name.size() + inputs.size() * kEdgeBytes);
  const auto position = nodes_.emplace(next.position_);
  Node& node = *position;
  is_order_stale_ = true;
  node.position_ = position;
  node.origin = origin;
  node.label = op.label.empty() ? origin.op : op.label;
  node.op = std::move(op.op);
  for (size_t i = 0; i < inputs.size(); ++i) node.set_input(i, inputs[i]);
  for (TensorType& type : node.op->infer(node)) {
    node.outputs_.push_back(add_value(std::move(type)));
    node.outputs_.back()->producer = &node;
  }
  return node;
}

Node& Graph::interpose(Node& node, NewOp op) {
  const std::vector<Use> uses = node.output().uses;
  Node& added = insert(*std::next(node.position_), node.origin, std::move(op), {&node.output()});
  redirect(uses, added.output());
  return added;
}

void Graph::move_before(Node& node, Node& next) {
  nodes_.splice(next.position_, nodes_, node.position_);
  is_order_stale_ = true;
}

void Graph::remove(Node& node) {
  for (size_t i = 0; i < node.input_count(); ++i) node.release_input(i);
  for (Value* output : node.outputs_) output->producer = nullptr;
  node.op.reset();
  node.removed_ = true;
  removed_.splice(removed_.end(), nodes_, node.position_);
}

void Graph::release_unused_constants() {
  for (Value& value : values_) {
    if (value.uses.empty()) value.constant.reset();
  }
}

void Graph::replace(Node& node, Value& value) {
  move_uses(node.output(), value);
  remove(node);
}

void Graph::fuse(Node& node, Node& reader) {
  // Nodes made from the same node of the file, such as a Gemm's product and bias, keep one label.
  if (reader.origin.name != node.origin.name) node.label += "+" + reader.label;
  node.output().type = reader.output().type;
  node.output_encoding = reader.output_encoding;
  replace(reader, node.output());
}

void Graph::update_order() {
  if (is_order_stale_) {
    order_.clear();
    for (Node& node : nodes_) order_.push_back(&node);
    order_.pop_back();
    is_order_stale_ = false;
  } else if (!removed_.empty()) {
    std::erase_if(order_, [](const Node* node) { return node->removed_; });
  }
  removed_.clear();
}

// On a graph larger than the cache, a pass would mostly wait for memory. So the loop prefetches at
// three distances: the nodes furthest ahead, then what they point to, then their values.
void Graph::visit_all(bool is_reversed, const std::function<void(Node&)>& visit) {
  constexpr size_t kAhead = 4;
  update_order();
  const size_t count = order_.size();
  const auto at = [&](size_t index) -> Node& {
    index = std::min(index, count - 1);
    return *order_[is_reversed ? count - 1 - index : index];
  };
  for (size_t index = 0; index < count; ++index) {
    prefetch(&at(index + 3 * kAhead));
    const Node& later = at(index + 2 * kAhead);
    __builtin_prefetch(later.op.get());
    prefetch(later.inputs_.data());
    prefetch(later.outputs_.data());
    for (const Value* output : at(index + kAhead).outputs_) prefetch(output);
    Node& node = at(index);
    if (!node.removed_) at_node(node.origin, [&] { visit(node); });
  }
}

void Graph::for_each(const std::function<void(Node&)>& visit) { visit_all(false, visit); }

void Graph::for_each_reversed(const std::function<void(Node&)>& visit) { visit_all(true, visit); }

}  // namespace lowbit::graph
