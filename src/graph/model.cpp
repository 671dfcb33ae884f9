// Finds which output axes follow a named input axis, such as "batch". Shape inference handles only
// numbers, so it runs twice with different made-up sizes for the named axes. An output axis that
// has an input axis's size both times takes its name.
#include "graph/model.h"

#include <algorithm>
#include <map>

namespace lowbit::graph {
namespace {

using Sizes = std::map<std::string, int64_t>;

bool is_anonymous(const Dimension& axis) { return axis.size < 0 && axis.name.empty(); }

// The sizes are odd and far apart, so that an axis which was strided or clamped cannot match by
// chance in both trials.
Sizes made_up_sizes(const std::vector<ValueInfo>& inputs, int64_t next) {
  Sizes sizes;
  for (const ValueInfo& input : inputs) {
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>())) {
      if (axis.size < 0 && !axis.name.empty() && sizes.emplace(axis.name, next).second) next += 14;
    }
  }
  return sizes;
}

void set_sizes(const Graph& graph, const std::vector<ValueInfo>& inputs, const Sizes& sizes) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_sequence) continue;
    for (size_t axis = 0; inputs[i].shape && axis < inputs[i].shape->size(); ++axis) {
      const auto& [size, name] = (*inputs[i].shape)[axis];
      if (size >= 0) continue;
      (*graph.inputs()[i]->type.shape)[axis] = sizes.contains(name) ? sizes.at(name) : kUnknown;
    }
  }
}

std::vector<TensorType> output_types(Graph& graph, const std::vector<ValueInfo>& inputs,
                                     const Sizes& sizes) {
  std::vector<std::pair<Value*, TensorType>> kept;
  set_sizes(graph, inputs, sizes);
  graph.for_each([&](Node& node) {
    for (Value* output : node.outputs()) kept.emplace_back(output, output->type);
    try {
      node.infer();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The made-up sizes do not suit this node, whose outputs then tell nothing new.
    }
  });
  std::vector<TensorType> types(graph.end().input_count());
  for (size_t i = 0; i < types.size(); ++i) types[i] = graph.end().input_type(i);
  set_sizes(graph, inputs, {});
  for (auto& [value, type] : kept) value->type = std::move(type);
  return types;
}

}  // namespace

TensorType type_of(const ValueInfo& declared) {
  TensorType type = {declared.type, {}, declared.is_sequence, declared.is_optional};
  if (!declared.shape || declared.is_sequence) return type;
  type.shape.emplace();
  for (const Dimension& axis : *declared.shape)
    type.shape->push_back(std::max(axis.size, kUnknown));
  return type;
}

void infer_output_sizes(Model& model) {
  std::vector<ValueInfo>& outputs = model.outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Shape>& inferred = model.graph.end().input_type(i).shape;
    if (!inferred) continue;
    auto& shape = outputs[i].shape;
    if (!shape || shape->size() != inferred->size()) shape.emplace(inferred->size());
    for (size_t axis = 0; axis < shape->size(); ++axis) {
      if ((*inferred)[axis] != kUnknown) (*shape)[axis] = {(*inferred)[axis]};
    }
  }
}

void infer_output_names(Model& model) {
  infer_output_sizes(model);
  const std::vector<ValueInfo>& inputs = model.inputs;
  std::vector<ValueInfo>& outputs = model.outputs;
  const auto lacks_names = [](const ValueInfo& output) {
    return output.shape && std::ranges::any_of(*output.shape, is_anonymous);
  };
  const Sizes small = made_up_sizes(inputs, 251);
  const Sizes large = made_up_sizes(inputs, 40009);
  if (small.empty() || std::ranges::none_of(outputs, lacks_names)) return;
  std::map<std::pair<int64_t, int64_t>, std::string> names;
  for (const auto& [name, size] : small) names.emplace(std::pair(size, large.at(name)), name);
  const std::vector<TensorType> first = output_types(model.graph, inputs, small);
  const std::vector<TensorType> second = output_types(model.graph, inputs, large);
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (int64_t axis = 0; outputs[i].shape && axis < std::ssize(*outputs[i].shape); ++axis) {
      Dimension& dimension = (*outputs[i].shape)[static_cast<size_t>(axis)];
      const auto found = names.find({first[i].dimension(axis), second[i].dimension(axis)});
      if (is_anonymous(dimension) && found != names.end()) dimension.name = found->second;
    }
  }
}

}  // namespace lowbit::graph
