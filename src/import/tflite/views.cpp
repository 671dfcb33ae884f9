#include "import/tflite/views.h"

#include <algorithm>

#include "nodes/copy/copy.h"
#include "nodes/matmul/product.h"

namespace lowbit::tflite {
namespace {

// Perhaps with its bias added.
bool is_product(const graph::Value* value) {
  return graph::producer_trait<nodes::Product>(value) ||
         (value->producer && graph::producer_trait<nodes::Product>(value->producer->input(0)));
}

}  // namespace

graph::Value* Views::source(graph::Value* value) const {
  const auto found = sources_.find(value);
  return found == sources_.end() ? value : found->second;
}

graph::Value* Views::reshaped(graph::Builder& g, graph::Value* value, const Shape& shape) {
  graph::Value* original = source(value);
  if (original->type.shape == shape) return original;
  if (value->type.shape == shape) return value;
  graph::Value* view = g.add(nodes::reshape_op(true), {original, nodes::list_of(g, shape)});
  if (has_known_shape(original)) sources_[view] = original;
  return view;
}

graph::Value* Views::simplified(graph::Builder& g, graph::Value* view) {
  graph::Value* input = view->producer->input(0);
  if (!has_known_shape(input) || !has_known_shape(view)) return view;
  return reshaped(g, input, *view->type.shape);
}

std::optional<Shape> Views::working_shape(const Operands& operands, int64_t size,
                                          bool is_sum) const {
  std::vector<const graph::Value*> sources;
  for (graph::Value* operand : operands) {
    if (operand->type.size() == size) {
      sources.push_back(source(operand));
    } else if (operand->type.size() != 1) {
      return {};
    }
  }
  const auto product = std::ranges::find_if(sources, is_product);
  if (is_sum && product != sources.end()) return (*product)->type.shape;
  const auto differs = [&](const graph::Value* other) {
    return other->type.shape != sources[0]->type.shape;
  };
  if (sources.empty() || std::ranges::any_of(sources, differs)) return {};
  return sources[0]->type.shape;
}

graph::Value* Views::elementwise(graph::Builder& g, Operands operands, bool is_sum,
                                 const std::function<graph::Value*(const Operands&)>& formula) {
  if (!std::ranges::all_of(operands, has_known_shape)) return formula(operands);
  Shape result;
  for (const graph::Value* operand : operands) {
    result = broadcast_shapes(result, *operand->type.shape);
  }
  const int64_t size = element_count(result);
  const std::optional<Shape> working = working_shape(operands, size, is_sum);
  if (!working || working == result) {
    for (graph::Value*& operand : operands) {
      if (source(operand)->type.shape == result) operand = source(operand);
    }
    return formula(operands);
  }
  for (graph::Value*& operand : operands) {
    operand = reshaped(g, operand, operand->type.size() == size ? *working : Shape{});
  }
  return reshaped(g, formula(operands), result);
}

}  // namespace lowbit::tflite
