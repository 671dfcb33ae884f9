#include "import/tflite/variables.h"

#include "graph/folding.h"
#include "nodes/copy/copy.h"

namespace lowbit::tflite {

graph::Value* Variables::read(const std::string& name, const graph::TensorType& unset) {
  auto& [initial, current] = variables_[name];
  if (current != nullptr) return current;
  if (!initial) initial = ops::filled(unset.dtype, *unset.shape, 0);
  if (is_initializing || !assigned_.contains(name)) return graph_.add_constant(*initial);
  carried_.push_back(name);
  return current = graph_.add_input({initial->dtype(), initial->shape()});
}

void Variables::assign(const std::string& name, graph::Value* value) {
  Variable& variable = variables_[name];
  if (!is_initializing) {
    variable.current = value;
    return;
  }
  if (variable.current != nullptr || !graph::fold_early(*value)) {
    fail(ErrorCode::unsupported, "a variable must start as a constant, before any run uses it");
  }
  variable.initial = value->constant;
}

void Variables::finish(graph::Model& model) {
  for (const std::string& name : carried_) {
    const auto& [initial, current] = variables_.at(name);
    graph::Builder g(graph_, {name, "ASSIGN_VARIABLE"});
    graph::at_node(g.origin(), [&, &first = *initial, last = current] {
      require(last->type.dtype == first.dtype(), "the variable is ", first.dtype(),
              ", but is assigned ", last->type.dtype);
      // The next run relies on the shape, so the reshape is there to check the size.
      graph_.add_output(g.add(nodes::reshape_op(true), {last, nodes::list_of(g, first.shape())}));
    });
    model.variables.push_back(*initial);
  }
}

}  // namespace lowbit::tflite
