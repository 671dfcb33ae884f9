// Operators that run subgraphs.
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
  check_tensor(trips);
  check_tensor(condition);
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

MakeBody body_maker(const Subgraph* subgraph) {
  return [subgraph](const std::vector<TensorType>& inputs) { return subgraph->to_body(inputs); };
}

// Either list may be left out.
std::vector<ScanAxis> scan_axes(const Ints& axes, const Ints& directions, size_t count) {
  std::vector<ScanAxis> list(count);
  for (const Ints* given : {&axes, &directions}) {
    require(given->empty() || given->size() == count, "the axes or directions ", *given,
            " should have ", count, " values");
  }
  for (size_t i = 0; i < axes.size(); ++i) list[i].axis = axes[i];
  for (size_t i = 0; i < directions.size(); ++i) {
    require(directions[i] == 0 || directions[i] == 1, "the directions ", directions,
            " must be 0 or 1");
    list[i].is_reversed = directions[i] == 1;
  }
  return list;
}

void import_scan(Import& import) {
  const bool is_batched = import.opset() < 9;
  std::vector<Value*> inputs;
  for (size_t i = is_batched ? 1 : 0; i < import.input_count(); ++i)
    inputs.push_back(import.input(i));
  const auto* subgraph = import.attributes.get<const Subgraph*>("body");
  ScanOptions options{.declared_inputs = subgraph->declared_inputs(),
                      .declared_outputs = subgraph->declared_outputs()};
  const int64_t scanned = import.attributes.get<int64_t>("num_scan_inputs");
  require(scanned >= 1 && scanned <= std::ssize(inputs), "it scans ", scanned, " of ",
          inputs.size(), " inputs");
  const size_t carried = inputs.size() - static_cast<size_t>(scanned);
  require(options.declared_outputs.size() >= carried, "the body has only ",
          options.declared_outputs.size(), " outputs, for ", carried, " carried values");
  const auto list = [&](std::string_view name) {
    return is_batched ? Ints() : import.attributes.integers(name);
  };
  options.inputs =
      scan_axes(list("scan_input_axes"),
                import.attributes.integers(is_batched ? "directions" : "scan_input_directions"),
                inputs.size() - carried);
  options.outputs = scan_axes(list("scan_output_axes"), list("scan_output_directions"),
                              options.declared_outputs.size() - carried);
  Value* lengths = is_batched ? import.optional_input(0) : nullptr;
  check_type(lengths, {DType::s64}, "the lengths");
  if (lengths) inputs.insert(inputs.begin(), lengths);
  NewOp op = is_batched ? batched_scan_op(std::move(options), lengths != nullptr,
                                          body_maker(subgraph), inputs)
                        : scan_op(std::move(options), body_maker(subgraph), inputs);
  import.emit(std::move(op), inputs);
}

void import_sequence_map(Import& import) {
  std::vector<Value*> inputs = import.all_inputs();
  NewOp op = sequence_map_op(body_maker(import.attributes.get<const Subgraph*>("body")), inputs);
  import.emit(std::move(op), inputs);
}

}  // namespace

std::vector<Operator> control_flow_operators() {
  return {
      {"", "If", import_if, Inputs::as_stored},
      {"", "Loop", import_loop, Inputs::any_kind},
      {"", "Scan", import_scan, Inputs::as_stored},
      {"", "SequenceMap", import_sequence_map, Inputs::any_kind},
  };
}

}  // namespace lowbit::onnx
