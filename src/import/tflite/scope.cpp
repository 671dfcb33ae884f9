#include "import/tflite/scope.h"

#include <algorithm>

#include "import/tflite/operators/operators.h"

namespace lowbit::tflite {
namespace {

constexpr int kDeepestSubgraph = 32;
// What an operator and each of its tensors count for in `Source::spend`, each time it is expanded.
constexpr size_t kOperatorCost = 256;
constexpr size_t kOperandCost = 16;

// Converters join the names of all the operations that they fused, and the first tells enough.
std::string node_name(const Subgraph& subgraph, const OperatorInfo& info, size_t position) {
  constexpr size_t kLongestName = 200;
  std::string_view name;
  if (!info.outputs.empty()) name = subgraph.tensor(info.outputs[0]).name;
  name = name.substr(0, kLongestName);
  name = name.substr(0, name.find(';'));
  return name.empty() ? text("#", position) : std::string(name);
}

}  // namespace

Scope::Scope(Context& context, graph::Graph& graph, int64_t subgraph, int depth)
    : context_(context),
      graph_(graph),
      subgraph_(context.file.subgraph(subgraph)),
      index_(subgraph),
      depth_(depth) {
  if (depth <= kDeepestSubgraph) return;
  fail(ErrorCode::limit_exceeded, "subgraphs are nested more than ", kDeepestSubgraph, " deep");
}

Slot& Scope::slot(int64_t tensor) {
  if (const auto found = slots_.find(tensor); found != slots_.end()) return found->second;
  const TensorInfo& info = subgraph_.tensor(tensor);
  const Tensor constant = with_context(text("tensor \"", info.name, "\""), [&] {
    require(info.data.count > 0 || info.sparsity.is_present() || element_count(info.shape) == 0,
            "it is read before anything computes it");
    if (info.kind != Kind::numbers)
      fail(ErrorCode::unsupported, "a constant must hold real numbers");
    return read_constant(context_.file.source(), info);
  });
  return slots_[tensor] = {graph_.add_constant(constant)};
}

void Scope::add_operator(const OperatorInfo& info, size_t position) {
  context_.file.source().spend(kOperatorCost +
                               kOperandCost * (info.inputs.size() + info.outputs.size()));
  const graph::Origin origin = {node_name(subgraph_, info, position), info.name};
  const Operator& known = *find_operator(info);
  graph::at_node(origin, [&] {
    const auto is_complex = [&](int64_t index) {
      return index >= 0 && subgraph_.tensor(index).kind == Kind::complex;
    };
    const bool has_complex = std::ranges::any_of(info.inputs, is_complex);
    if (has_complex && known.complex == Complex::refused) {
      fail(ErrorCode::unsupported, "it does not take complex numbers");
    }
    Operation operation(*this, info, origin, Part::real);
    known.import(operation);
    if (has_complex && known.complex == Complex::each_part) {
      Operation imaginary(*this, info, origin, Part::imaginary);
      known.import(imaginary);
    }
  });
}

std::vector<Slot> Scope::expand(const std::vector<Slot>& inputs) {
  require(inputs.size() == subgraph_.inputs.size(), "subgraph ", index_, " has ",
          subgraph_.inputs.size(), " inputs, but is given ", inputs.size());
  context_.file.source().spend(kOperandCost * (inputs.size() + subgraph_.outputs.size()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& info = subgraph_.tensor(subgraph_.inputs[i]);
    const Slot& given = inputs[i];
    require(!given.stored || given.stored->type.dtype == info.type, "input ", i, " of subgraph ",
            index_, " is ", info.type, ", but is given another type");
    slots_[subgraph_.inputs[i]] = {given.stored, given.imaginary, nullptr, given.variable};
  }
  for (size_t i = 0; i < subgraph_.operators.size(); ++i) add_operator(subgraph_.operators[i], i);
  std::vector<Slot> outputs;
  outputs.reserve(subgraph_.outputs.size());
  for (const int64_t tensor : subgraph_.outputs) outputs.push_back(slot(tensor));
  return outputs;
}

std::vector<Slot> Scope::call(int64_t subgraph, graph::Graph& graph,
                              const std::vector<Slot>& inputs) {
  return Scope(context_, graph, subgraph, depth_ + 1).expand(inputs);
}

}  // namespace lowbit::tflite
