// Joins connected elementwise nodes on f32 into expressions, which read and write memory once. An
// expression of one input that only does arithmetic moves into the product before it, and then
// needs no pass of its own. Nor does a division that the Q node after it can do.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "graph/function.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/matmul/product.h"
#include "ops/elementwise/cast.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

// Nodes of which only the first has readers outside the group, in reverse order.
struct NodeGroup {
  std::vector<Node*> nodes;
  size_t operations = 0;
};

bool can_join(const Node& node) {
  const auto* trait = node.trait<JoinsExpressions>();
  return trait && node.output().type.dtype == DType::f32 && node.output().type.shape &&
         !node.input_encoding(0) && trait->can_join(node);
}

size_t operations_of(const Node& node) {
  Expression trial;
  node.trait<JoinsExpressions>()->join(
      node, [](size_t) { return Expression::Term{}; }, trial);
  return trial.operations.size();
}

// By the number of each value. The others follow from shapes, and are not computed in each run.
std::vector<bool> values_that_follow_data(Graph& graph) {
  std::vector<bool> follows_data(graph.value_count());
  for (const Value* input : graph.inputs()) follows_data[input->id] = true;
  graph.for_each([&](Node& node) {
    bool reads_data = false;
    for (size_t i = 0; i < node.input_count(); ++i) {
      reads_data |=
          node.input(i) && follows_data[node.input(i)->id] && node.op->need(node, i) != Need::shape;
    }
    for (const Value* output : node.outputs()) follows_data[output->id] = reads_data;
  });
  return follows_data;
}

std::vector<NodeGroup> find_groups(Graph& graph) {
  const std::vector<bool> follows_data = values_that_follow_data(graph);
  std::vector<NodeGroup> groups;
  std::unordered_map<const Node*, size_t> group_of;
  const auto group_of_readers = [&](const Value& value) -> std::optional<size_t> {
    std::optional<size_t> common;
    for (const Use& use : value.uses) {
      const auto found = group_of.find(use.node);
      if (found == group_of.end() || common.value_or(found->second) != found->second) return {};
      common = found->second;
    }
    return common;
  };
  graph.for_each_reversed([&](Node& node) {
    if (!can_join(node) || !follows_data[node.output().id]) return;
    const size_t operations = operations_of(node);
    std::optional<size_t> index = group_of_readers(node.output());
    // A value that is broadcast later would be computed again for each copy.
    if (!index || groups[*index].operations + operations > Expression::kMostOperations ||
        !may_be_equal(node.output().type, groups[*index].nodes.front()->output().type)) {
      index = groups.size();
      groups.emplace_back();
    }
    groups[*index].nodes.push_back(&node);
    groups[*index].operations += operations;
    group_of[&node] = *index;
  });
  return groups;
}

// A scalar, or a value for each channel. Larger constants stay in the graph, which shares them.
bool is_small_constant(const Value& value) {
  constexpr int64_t kMostChannels = 16384;
  const std::optional<Tensor>& constant = value.constant;
  return constant && constant->size() <= kMostChannels &&
         (constant->size() == 1 || constant->size() == constant->shape().back());
}

Expression expression_of(const NodeGroup& group, std::vector<Value*>& inputs) {
  Expression expression;
  std::unordered_map<const Value*, Expression::Term> terms;
  const auto term_of = [&](Value* value) {
    const auto [entry, is_new] = terms.try_emplace(value);
    if (is_new && is_small_constant(*value)) {
      entry->second = expression.add_constant(value->constant->clone());
    } else if (is_new) {
      entry->second = {Expression::Term::Kind::input, expression.input_count++};
      inputs.push_back(value);
    }
    return entry->second;
  };
  std::for_each(group.nodes.rbegin(), group.nodes.rend(), [&](const Node* node) {
    const Expression::Term result = node->trait<JoinsExpressions>()->join(
        *node, [&](size_t input) { return term_of(node->input(input)); }, expression);
    terms[&node->output()] = result;
  });
  return expression;
}

// As `Graph::fuse` names them.
std::string label_of(const NodeGroup& group) {
  std::string label = group.nodes.back()->label;
  for (size_t i = group.nodes.size() - 1; i-- > 0;) {
    const Node& node = *group.nodes[i];
    if (node.origin.name != group.nodes[i + 1]->origin.name) label += "+" + node.label;
  }
  return label;
}

// The node that has taken over the expression, if any. A costly function hides its own memory
// traffic, and runs better over whole rows than over a product's narrow blocks.
Node* absorbing_producer(const NodeGroup& group, const Expression& expression, const Value& input) {
  auto* trait = producer_trait<AbsorbsActivation>(&input);
  const auto is_inside = [&](const Use& use) {
    return std::ranges::find(group.nodes, use.node) != group.nodes.end();
  };
  const bool absorbs = trait && expression.input_count == 1 && !expression.calls_functions() &&
                       std::ranges::all_of(input.uses, is_inside) &&
                       trait->absorb_activation(*input.producer, expression);
  return absorbs ? input.producer : nullptr;
}

void fuse_group(Graph& graph, const NodeGroup& group) {
  std::vector<Value*> inputs;
  Expression expression = expression_of(group, inputs);
  Node* host = absorbing_producer(group, expression, *inputs[0]);
  if (!host && group.nodes.size() == 1) return;
  Node& last = *group.nodes.front();
  NewOp op = {label_of(group), expression_op(std::move(expression), last.output().type)};
  Node& joined = graph.insert(last, group.nodes.back()->origin, std::move(op), inputs);
  move_uses(last.output(), joined.output());
  for (Node* node : group.nodes) graph.remove(*node);
  if (host) graph.fuse(*host, joined);
}

// A Q node with a scale of 1 takes the divisors of the last axis as its scales, with the same bits.
void absorb_division(Graph& graph, Node& quantize) {
  const std::optional<Encoding> encoding = quantize.output_encoding;
  if (!is_quantize(&quantize) || !encoding || encoding->scale != 1) return;
  Node* division = computed_by(quantize.input(0), Function::divide);
  if (!division || !quantize.input(0)->sole_reader() || !division->constant(1) ||
      has_unchecked_fit(*division)) {
    return;
  }
  const TensorType& data = division->input_type(0);
  const std::vector<float> scales = ops::elements_as<float>(*division->constant(1));
  const auto is_scale = [](float scale) { return std::isnormal(scale) && scale > 0; };
  if (data.dtype != DType::f32 || !data.shape || scales.size() < 2 ||
      !is_channel_vector(division->input_type(1), data, data.dimension(-1)) ||
      !std::ranges::all_of(scales, is_scale)) {
    return;
  }
  const Tensor zero_points =
      ops::filled(encoding->type, {std::ssize(scales)}, encoding->zero_point);
  const std::vector inputs = {division->input(0), graph.add_constant(ops::vector_tensor(scales)),
                              graph.add_constant(zero_points)};
  Node& joined =
      graph.insert(quantize, quantize.origin, quantize_op(encoding->type, {.axis = -1}), inputs);
  graph.replace(quantize, joined.output());
  graph.remove(*division);
}

}  // namespace

void fuse_expressions(Graph& graph) {
  graph.for_each([&](Node& node) { absorb_division(graph, node); });
  for (const NodeGroup& group : find_groups(graph)) {
    at_node(group.nodes.back()->origin, [&] { fuse_group(graph, group); });
  }
}

}  // namespace lowbit::passes
