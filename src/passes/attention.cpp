// Finds attention that an exporter has written as separate nodes: a matrix product, scaling, masks,
// a softmax, perhaps a guard against NaN, and a second matrix product. The pattern is matched
// backwards from that last product, and only if nothing else reads the scores. A node of which only
// the shape is still read stays in the graph, but never runs.
#include "nodes/attention/attention.h"

#include <algorithm>

#include "nodes/copy/copy.h"
#include "nodes/quantize/quantize.h"
#include "passes/matching.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

// More nodes than any model puts between the product and the softmax.
constexpr int kMostNodesBetween = 6;

// As `1 / sqrt(depth)` does, where the depth is free. `budget` counts the nodes that it may visit.
bool follows_from_shapes(const Value& value, int& budget) {
  if (value.constant) return true;
  const Node* node = value.producer;
  if (!node || --budget < 0) return false;
  for (size_t i = 0; i < node->input_count(); ++i) {
    const bool is_read = node->input(i) && node->op->need(*node, i) != Need::shape;
    if (is_read && !follows_from_shapes(*node->input(i), budget)) return false;
  }
  return true;
}

// Scaling later, or by all the factors at once, could leave the range of f32.
bool may_be_extreme(const Value& factor) {
  int budget = 32;
  return factor.constant ? !is_moderate_scale(factor.constant->item())
                         : !follows_from_shapes(factor, budget);
}

struct Match {
  Value* queries = nullptr;
  Value* keys = nullptr;  // [..., depth, keys].
  std::vector<Value*> masks = {};
  std::vector<Value*> factors = {};
  std::vector<bool> divides = {};
  ops::AttentionSpec spec = {.scale = 1};
  bool has_extreme_factor = false;

  // Absorbs the multiplications and divisions by a scalar that produce `value`, and returns the
  // value before them.
  Value* unscaled(Value* value, bool is_scores = false) {
    for (const Function function : {Function::multiply, Function::divide}) {
      for (const auto [rest, factor] : operands_of(value, function)) {
        if (!is_scalar_beside(*factor, *rest) || !sole_data_reader(*value)) continue;
        const bool is_extreme = may_be_extreme(*factor);
        // A lone multiplier of the scores is applied just as it is written, whatever its size.
        const bool stays_in_place = is_scores && function == Function::multiply;
        if (std::ssize(factors) == kMostNodesBetween || has_extreme_factor ||
            (is_extreme && !stays_in_place)) {
          return value;
        }
        has_extreme_factor = is_extreme;
        factors.push_back(factor);
        divides.push_back(function == Function::divide);
        return unscaled(rest);
      }
    }
    return value;
  }

  Match& masked(Value* mask, ops::ScoreMask use) {
    masks.push_back(mask);
    spec.masks.push_back(use);
    return *this;
  }
};

// Constant operands are left to the ordinary matrix product, which packs them once at load.
bool is_varying_matrix(const Value* value) {
  return value->type.shape && value->type.shape->size() >= 2 && !is_fixed(value);
}

std::optional<Match> match_product(Value* scores) {
  Match match;
  const Value* product = match.unscaled(scores, true);
  const Node* node = computed_by(product, Function::matmul);
  if (!node || !sole_data_reader(*product)) return {};
  match.queries = match.unscaled(node->input(0));
  match.keys = match.unscaled(node->input(1));
  const std::optional<Shape>& shape = match.queries->type.shape;
  if (!shape || shape->size() < 2 || !is_varying_matrix(match.keys)) return {};
  return match;
}

std::optional<Match> match_scores(Value* scores, int nodes_left) {
  if (nodes_left == 0 || !sole_data_reader(*scores)) return {};
  for (const auto [rest, mask] : operands_of(scores, Function::add)) {
    if (auto match = match_scores(rest, nodes_left - 1)) return match->masked(mask, {});
  }
  const Node* where = computed_by(scores, Function::where);
  for (size_t kept = 1; where && kept <= 2; ++kept) {
    const std::optional<double> fill =
        constant_beside(*where->input(3 - kept), *where->input(kept));
    if (auto match = fill ? match_scores(where->input(kept), nodes_left - 1) : std::nullopt) {
      const auto kind = kept == 1 ? ops::ScoreMask::keep_if_true : ops::ScoreMask::keep_if_false;
      return match->masked(where->input(0), {kind, static_cast<float>(*fill)});
    }
  }
  return match_product(scores);
}

// The weights, if `value` is `Where(IsNaN(weights), 0, weights)` and nothing else reads them.
const Value* before_guard(const Value* value) {
  const Node* where = computed_by(value, Function::where);
  if (where == nullptr) return nullptr;
  const Value* weights = where->input(2);
  const bool is_guard = argument_of(where->input(0), Function::is_nan) == weights &&
                        constant_beside(*where->input(1), *weights) == 0;
  const auto is_in_guard = [&](Use use) {
    return use.node == where || use.node == where->input(0)->producer;
  };
  const bool is_private = where->input(0)->sole_reader() &&
                          std::all_of(weights->uses.begin(), weights->uses.end(), is_in_guard);
  return is_guard && is_private ? weights : nullptr;
}

std::optional<Match> match_weights(const Value* weights) {
  if (!sole_data_reader(*weights)) return {};
  const Value* guarded = before_guard(weights);
  if (guarded != nullptr) weights = guarded;
  if (axes_of(weights, Function::softmax) != Ints{-1}) return {};
  std::optional<Match> match = match_scores(weights->producer->input(0), kMostNodesBetween);
  if (match && guarded) match->spec.zero_rows = ops::ZeroRows::all;
  return match;
}

void replace_attention(Graph& graph, Node& last, Match match) {
  std::vector<Value*> inputs = {match.queries, match.keys, last.input(1)};
  inputs.insert(inputs.end(), match.masks.begin(), match.masks.end());
  inputs.insert(inputs.end(), match.factors.begin(), match.factors.end());
  AxisOrder& key_order = match.spec.input_orders[1];
  key_order = identity_order(match.keys->type.shape->size());
  std::swap(key_order.end()[-2], key_order.back());
  NewOp attention = attention_op(match.spec, match.divides);
  graph.replace(last, graph.insert(last, last.origin, std::move(attention), inputs).output());
}

void absorb_transposes(Graph& graph, Node& node) {
  for (size_t input = 0; input < node.input_count(); ++input) {
    while (node.input(input)) {
      const std::optional<AxisOrder> order = transpose_order(node.input(input)->producer);
      if (!order || !absorb_input_order(node, input, *order)) break;
      node.set_input(input, node.input(input)->producer->input(0));
    }
  }
  Node* reader = node.output().sole_reader();
  const std::optional<AxisOrder> order = transpose_order(reader);
  if (!order || !absorb_output_order(node, *order)) return;
  node.infer();
  graph.replace(*reader, node.output());
}

}  // namespace

void recognize_attention(Graph& graph) {
  graph.for_each([&](Node& last) {
    if (function_of(last) != Function::matmul || !is_varying_matrix(last.input(1))) return;
    if (last.output().type.dtype == DType::f64) return;  // Its scale would be rounded to f32.
    if (auto match = match_weights(last.input(0)))
      replace_attention(graph, last, *std::move(match));
  });
  remove_dead_nodes(graph);
  graph.for_each([&](Node& node) { absorb_transposes(graph, node); });
  remove_dead_nodes(graph);
}

}  // namespace lowbit::passes
