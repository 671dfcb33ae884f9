// An 8-bit value has only 256 levels. So a chain of elementwise nodes that reads one such value,
// and otherwise only scalars, can be evaluated at load for every level. If the chain ends in a Q
// node, one look-up table replaces it. The nodes themselves compute the table, so results keep the
// same bits.
#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "graph/function.h"
#include "nodes/elementwise/elementwise.h"
#include "passes/qdq.h"

namespace lowbit::passes {
namespace {

constexpr int64_t kLevels = 256;
/// Labels are cut at this length, or a long chain would take quadratic time.
constexpr size_t kLongestLabel = 64;

/// A value's element for each level of `source`; or with no source, its one element.
struct Samples {
  Tensor elements;
  Value* source = nullptr;
  Encoding encoding = {};
  std::string label = {};
  /// Clamps and requantizing alone have cheaper forms than a table.
  bool is_worth_a_table = false;
};

Samples all_levels(Value& source, Encoding encoding) {
  Tensor levels = Tensor::empty(encoding.type, {kLevels});
  auto* bytes = static_cast<uint8_t*>(levels.raw_data());
  for (int i = 0; i < kLevels; ++i)
    bytes[i] = static_cast<uint8_t>(i ^ ops::sign_flip(encoding.type));
  return {levels, &source, encoding};
}

bool is_conversion(const Node& node) { return is_quantize(&node) || is_dequantize(&node); }

// Arithmetic on integers could fail on a level that never occurs.
bool can_sample(const Node& node) {
  if (is_quantize(&node)) return node.output_encoding.has_value();
  if (is_dequantize(&node)) return node.input_encoding(0).has_value();
  const DType type = node.output().type.dtype;
  return (node.trait<Elementwise>() || clamp_bounds(node)) && constant_values(node) &&
         (type == DType::f32 || type == DType::boolean);
}

class TablePass {
 public:
  explicit TablePass(Graph& graph) : graph_(graph) {}

  void visit(Node& node) {
    if (!can_sample(node)) return;
    std::optional<Samples> samples = sample(node);
    if (!samples) return;
    Value* result = &node.output();
    if (is_quantize(&node) && samples->source && samples->is_worth_a_table) {
      result = replace_by_table(node, *samples);
    }
    known_.emplace(result, *std::move(samples));
  }

 private:
  std::optional<Samples> samples_of(const Node& node, size_t input) const {
    Value& value = *node.input(input);
    if (const auto found = known_.find(&value); found != known_.end()) return found->second;
    if (value.constant) {
      if (value.constant->size() != 1) return {};
      return Samples{value.constant->reshape({})};
    }
    if (!is_dequantize(&node)) return {};
    return all_levels(value, *node.input_encoding(0));
  }

  std::optional<Samples> sample(const Node& node) const {
    std::vector<Samples> inputs;
    size_t rank = 0;
    for (size_t i = 0; i < node.input_count(); ++i) {
      if (!node.input(i) || node.op->need(node, i) == Need::value) continue;
      std::optional<Samples> samples = samples_of(node, i);
      if (!samples) return {};
      if (!samples->source) rank = std::max(rank, node.input_type(i).shape->size());
      inputs.push_back(*std::move(samples));
    }
    Samples result = inputs[0];
    std::vector<const Tensor*> operands;
    std::vector<Shape> shapes;
    for (const Samples& input : inputs) {
      if (input.source && result.source && input.source != result.source) return {};
      if (input.source && (!result.source || input.label.size() > result.label.size()))
        result = input;
      operands.push_back(&input.elements);
      shapes.push_back(input.elements.shape());
    }
    // A scalar with more axes than the source would change the shape.
    if (result.source && rank > result.source->type.shape.value_or(Shape{}).size()) return {};
    const Binder binder = node.op->prepare(node, *constant_values(node));
    result.elements = evaluate(node, binder(shapes), operands)[0];
    result.is_worth_a_table |= node.trait<Elementwise>() != nullptr;
    if (!is_conversion(node) && result.label.size() < kLongestLabel) {
      result.label += (result.label.empty() ? "" : "+") + node.label;
    }
    return result;
  }

  Value* replace_by_table(Node& quantize, const Samples& samples) {
    ops::ByteTable results;
    std::memcpy(results.data(), samples.elements.raw_data(), results.size());
    const Node* last = quantize.input(0)->producer;
    Node& table = graph_.insert(quantize, last->origin,
                                named(samples.label, look_up_op(results, samples.elements.dtype())),
                                {samples.source});
    table.set_input(0, samples.source, samples.encoding);
    table.output_encoding = quantize.output_encoding;
    graph_.replace(quantize, table.output());
    return &table.output();
  }

  Graph& graph_;
  std::unordered_map<const Value*, Samples> known_;
};

}  // namespace

void tabulate_functions(Graph& graph) {
  TablePass pass(graph);
  graph.for_each([&](Node& node) { pass.visit(node); });
  remove_dead_nodes(graph);
}

}  // namespace lowbit::passes
