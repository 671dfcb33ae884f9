// If and Loop.
#include "graph/folding.h"
#include "import/onnx/operators/operators.h"
#include "import/onnx/subgraph.h"

namespace lowbit::onnx {
namespace {

bool can_stop(const Body& body) {
  if (body.fault) return true;
  const Value* condition = body.graph.end().input(0);
  return condition->constant ? condition->constant->item() == 0
                             : condition != body.graph.inputs()[1];
}

void import_if(Import& import) {
  Value* condition = import.input(0);
  check_type(condition, {DType::boolean}, "the condition");
  const auto* then_branch = import.attributes.get<const Subgraph*>("then_branch");
  const auto* else_branch = import.attributes.get<const Subgraph*>("else_branch");
  const size_t count = then_branch->declared_outputs().size();
  require(count == else_branch->declared_outputs().size(), "one branch has ", count,
          " outputs, and the other ", else_branch->declared_outputs().size());
  if (fold_early(*condition)) {
    const auto outputs = (is_true(*condition->constant) ? then_branch : else_branch)->expand();
    for (size_t i = 0; i < count; ++i) import.set_output(i, outputs[i]);
    return;
  }
  std::vector<Value*> inputs = {condition};
  Body then_body = then_branch->to_body({});
  NewOp op = if_op(std::move(then_body), else_branch->to_body({}), inputs);
  import.emit(std::move(op), inputs);
}

void import_loop(Import& import) {
  Value* trips = import.optional_input(0);
  Value* condition = import.optional_input(1);
  check_type(trips, {DType::s64}, "the trip count");
  check_type(condition, {DType::boolean}, "the condition");
  std::vector<Value*> inputs = {
      trips ? trips : list_of(import, {INT64_MAX}),
      condition ? condition : import.constant(ops::filled(DType::boolean, {}, 1))};
  for (size_t i = inputs.size(); i < import.input_count(); ++i) inputs.push_back(import.input(i));

  const auto* subgraph = import.attributes.get<const Subgraph*>("body");
  std::vector<TensorType> state = loop_state_types(inputs, subgraph->declared_inputs());
  Body body = subgraph->to_body(state);
  // Few loops make no trip, so what lowbit lacks is better told at load.
  if (body.fault && body.fault->code() == ErrorCode::unsupported) {
    fail(ErrorCode::unsupported, body.fault->what());
  }
  require(trips || condition || can_stop(body),
          "it has no trip count, and its condition is always true, so it never ends");
  NewOp op = loop_op(std::move(body), std::move(state), subgraph->declared_outputs(), inputs);
  import.emit(std::move(op), inputs);
}

}  // namespace

std::vector<Operator> control_flow_operators() {
  return {
      {"", "If", import_if, Inputs::as_stored},
      {"", "Loop", import_loop, Inputs::as_stored},
  };
}

}  // namespace lowbit::onnx
