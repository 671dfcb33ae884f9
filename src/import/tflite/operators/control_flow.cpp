// Operators that run other subgraphs, and those of resource variables.
#include "nodes/control_flow.h"

#include <utility>

#include "builder/terms.h"
#include "import/tflite/operators/operators.h"

namespace lowbit::tflite {
namespace {

std::vector<Slot> arguments(Operation& op, size_t first = 0) {
  std::vector<Slot> slots;
  for (size_t i = first; i < op.input_count(); ++i) slots.push_back(op.slot(i));
  return slots;
}

void check_result_count(const Operation& op, size_t count) {
  require(count == op.output_count(), "it has ", op.output_count(), " outputs, but its subgraph ",
          count);
}

void expand_in_place(Operation& op, int64_t subgraph, const std::vector<Slot>& inputs) {
  const std::vector<Slot> results = op.scope().call(subgraph, op.scope().graph(), inputs);
  check_result_count(op, results.size());
  for (size_t i = 0; i < results.size(); ++i) op.set_slot(results[i], i);
}

Value* numbers_of(const Slot& slot) {
  if (!slot.stored || slot.imaginary) {
    fail(ErrorCode::unsupported, "a branch or a loop can only give real numbers");
  }
  return slot.stored;
}

// What a body sees of a value of the graph around it.
Slot captured(Body& body, const Slot& outer) {
  if (outer.stored == nullptr) return outer;
  if (settled(outer.stored)->constant) return {body.graph.add_constant(*outer.stored->constant)};
  body.captures.push_back(outer.stored);
  return {body.graph.add_input(outer.stored->type)};
}

Value* condition_of(const std::vector<Slot>& results) {
  require(results.size() == 1, "the condition has ", results.size(), " outputs");
  check_type(numbers_of(results[0]), {DType::boolean}, "the condition");
  return results[0].stored;
}

void import_if(Operation& op) {
  enum { kThen, kElse };
  std::vector inputs = {settled(condition_of({op.slot(0)}))};
  if (inputs[0]->constant) {
    const int field = is_true(*inputs[0]->constant) ? kThen : kElse;
    return expand_in_place(op, op.options.integer(field), arguments(op, 1));
  }
  const auto branch = [&](int field) {
    Body body;
    body.graph.is_body = true;
    std::vector<Slot> given = arguments(op, 1);
    for (Slot& slot : given) slot = captured(body, slot);
    const std::vector<Slot> results = op.scope().call(op.options.integer(field), body.graph, given);
    check_result_count(op, results.size());
    for (const Slot& result : results) body.graph.add_output(numbers_of(result));
    return body;
  };
  op.output_info();
  Body then_branch = branch(kThen);
  NewOp choice = if_op(std::move(then_branch), branch(kElse), inputs);
  const Node& node = op.add_node(std::move(choice), inputs);
  for (size_t i = 0; i < op.output_count(); ++i) op.set(&node.output(i), i);
}

// A loop passes all that it reads from one iteration to the next, its weights too. Those that the
// body hands on unchanged are captured instead, and so stay constants. The condition is computed
// once before the loop, and then at the end of its body.
void import_while(Operation& op) {
  enum { kCondition, kBody };
  Scope& scope = op.scope();
  const Subgraph& steps = scope.context().file.subgraph(op.options.integer(kBody));
  std::vector<Slot> values = arguments(op);
  check_result_count(op, steps.outputs.size());
  require(steps.inputs.size() == values.size() && steps.outputs.size() == values.size(),
          "its body must take and give ", values.size(), " values");
  const auto holds = [&](Graph& graph, const std::vector<Slot>& state) {
    return condition_of(scope.call(op.options.integer(kCondition), graph, state));
  };
  std::vector inputs = {list_of(op, {INT64_MAX}), holds(scope.graph(), values)};
  Declarations declared(inputs.size());
  std::vector<size_t> carried;
  for (size_t i = 0; i < values.size(); ++i) {
    if (steps.inputs[i] == steps.outputs[i] || !values[i].stored) continue;
    carried.push_back(i);
    inputs.push_back(values[i].stored);
    declared.push_back({.shape = steps.tensor(steps.outputs[i]).shape});
  }
  require(!carried.empty(), "its body changes nothing, so it would never end");

  const std::vector<TensorType> types = loop_state_types(inputs, declared);
  Body body;
  body.graph.is_body = true;
  for (const TensorType& type : types) body.graph.add_input(type);
  std::vector<Slot> inner(values.size());
  const size_t first_carried = types.size() - carried.size();
  for (size_t i = 0; i < carried.size(); ++i)
    inner[carried[i]] = {body.graph.inputs()[first_carried + i]};
  for (size_t i = 0; i < values.size(); ++i) {
    if (!inner[i].stored) inner[i] = captured(body, values[i]);
  }
  const std::vector<Slot> next = scope.call(op.options.integer(kBody), body.graph, inner);
  body.graph.add_output(holds(body.graph, next));
  for (const size_t i : carried) body.graph.add_output(numbers_of(next[i]));

  NewOp loop = loop_op(std::move(body), types, {}, inputs);
  const Node& node = op.add_node(std::move(loop), inputs);
  for (size_t i = 0; i < carried.size(); ++i) values[carried[i]] = {&node.output(i)};
  for (size_t i = 0; i < values.size(); ++i) op.set_slot(values[i], i);
}

void import_composite(Operation& op) {
  constexpr int kDecomposition = 1;
  expand_in_place(op, op.options.integer(kDecomposition), arguments(op));
}

void import_call_once(Operation& op) {
  Variables& variables = op.variables();
  const bool was_initializing = std::exchange(variables.is_initializing, true);
  expand_in_place(op, op.options.integer(0), {});
  variables.is_initializing = was_initializing;
}

void import_var_handle(Operation& op) { op.set_slot({.variable = variable_name(op.info())}); }

const std::string& handled_variable(const Operation& op) {
  require(!op.slot(0).variable.empty(), "its first input is no variable");
  return op.slot(0).variable;
}

void import_read_variable(Operation& op) {
  const TensorInfo& output = op.output_info();
  op.set(op.variables().read(handled_variable(op), {output.type, output.shape}));
}

void import_assign_variable(Operation& op) {
  op.variables().assign(handled_variable(op), op.packed(1));
}

}  // namespace

std::vector<Operator> control_flow_operators() {
  using enum Complex;
  return {
      {"ASSIGN_VARIABLE", import_assign_variable},
      {"CALL_ONCE", import_call_once, refused, {0}},
      {"IF", import_if, refused, {0, 1}},
      {"READ_VARIABLE", import_read_variable},
      {"STABLEHLO_COMPOSITE", import_composite, taken, {1}},
      {"VAR_HANDLE", import_var_handle},
      {"WHILE", import_while, refused, {0, 1}},
  };
}

}  // namespace lowbit::tflite
