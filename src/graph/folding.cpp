#include "graph/folding.h"

#include "cache/steps.h"
#include "graph/control_flow.h"

namespace lowbit::graph {
namespace {

constexpr int kLongestChain = 32;

bool fold_chain(Value& value, int length) {
  if (value.constant) return true;
  const Node* node = value.producer;
  if (!node || length == 0 || node->op->is_folded_last()) return false;
  for (size_t i = 0; i < node->input_count(); ++i) {
    const bool is_read = node->input(i) && node->op->need(*node, i) != Need::shape;
    if (is_read && !fold_chain(*node->input(i), length - 1)) return false;
  }
  if (!is_foldable(*node)) return false;
  const std::vector<Tensor> results = at_node(node->origin, [&] { return folded(*node); });
  for (size_t i = 0; i < results.size(); ++i) {
    node->output(i).type.shape = results[i].shape();
    node->output(i).constant = results[i];
  }
  return true;
}

std::vector<Tensor> compute(const Node& node, std::optional<size_t> most_elements) {
  std::vector<const Tensor*> operands;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (!node.input(i) || node.op->need(node, i) == Need::value) continue;
    operands.push_back(node.constant(i));
    shapes.push_back(*node.input_type(i).shape);
  }
  const Binder binder = node.op->prepare(node, *constant_values(node));
  const Binding binding = binder(shapes);
  double elements = 1;
  for (const int64_t size : binding.shape(0)) elements *= static_cast<double>(size);
  if (most_elements && elements > static_cast<double>(*most_elements)) return {};
  return evaluate(node, binding, operands);
}

}  // namespace

bool is_foldable(const Node& node) {
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (!node.input(i) || node.constant(i)) continue;
    if (node.op->need(node, i) != Need::shape || node.input_type(i).size() == kUnknown)
      return false;
  }
  return !node.trait<ControlFlow>() && !node.op->is_random();
}

std::vector<Tensor> folded(const Node& node, std::optional<size_t> most_elements) {
  std::vector<Tensor> constants;
  for (size_t i = 0; cache::is_active() && i < node.input_count(); ++i) {
    if (node.constant(i)) constants.push_back(*node.constant(i));
  }
  if (constants.empty()) return compute(node, most_elements);
  // An operator cannot tell its options, so the node's place in the model stands for them.
  const std::string recipe = text(node.origin.name, " ", node.label, " ", node.output().id);
  return cache::step(constants, recipe, [&] { return compute(node, most_elements); });
}

bool fold_early(Value& value) { return fold_chain(value, kLongestChain); }

}  // namespace lowbit::graph
