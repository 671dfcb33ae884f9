// Branches and loops, whose bodies the caller's functions add to the same builder.
#include "nodes/control_flow.h"

#include "builder/call.h"
#include "nodes/bodies.h"

namespace lowbit {
namespace builder {
namespace {

using Types = std::vector<graph::TensorType>;

class OpenScope {
 public:
  explicit OpenScope(State& state) : state_(state) { state.open_scope(); }
  OpenScope(const OpenScope&) = delete;
  OpenScope& operator=(const OpenScope&) = delete;
  ~OpenScope() { state_.close_scope(); }

 private:
  State& state_;
};

graph::Body body_of(const Call& outer, const Types& parameters, const GraphBody& function) {
  require(function != nullptr, "a body is missing");
  const OpenScope open(outer.state());
  graph::Body& body = outer.state().innermost().body;
  Terms inputs(parameters.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = body.graph.add_input(parameters[i]);
  Call inner(outer.state(), outer.origin());
  const std::vector<Value> results = function(inner.record(inputs));
  require(!results.empty(), "a body has no results");
  for (const Value result : results) body.graph.add_output(inner.plain(result, "a body's result"));
  return std::move(body);
}

size_t result_count(const graph::Body& body) { return body.graph.end().input_count(); }

Term single(Call& g, Value value, DType type, std::string_view role) {
  Term term = type == DType::s64 ? g.indices(value, type, role) : g.real(value, role);
  nodes::check_type(term, {type}, role);
  check_size(term->type.size(), 1, text("the size of ", role));
  return term;
}

// The state keeps its rank, and may change its sizes.
nodes::Declarations append_state(Call& g, const std::vector<Value>& state, Terms& inputs) {
  nodes::Declarations declared(inputs.size());
  for (const Value value : state) {
    declared.push_back({.shape = inputs.emplace_back(g.plain(value, "the state"))->type.shape});
  }
  return declared;
}

std::vector<Value> add_control(Call& g, graph::NewOp op, const Terms& inputs) {
  return g.record(g.add_node(std::move(op), inputs).outputs());
}

}  // namespace
}  // namespace builder

std::vector<Value> GraphBuilder::if_else(Value condition, const GraphBody& then_branch,
                                         const GraphBody& else_branch) {
  return state_->call_for_list("If", [&](builder::Call& g) {
    builder::Terms inputs = {builder::single(g, condition, DType::boolean, "the condition")};
    graph::Body first = builder::body_of(g, {}, then_branch);
    graph::Body second = builder::body_of(g, {}, else_branch);
    builder::check_size(static_cast<int64_t>(builder::result_count(second)),
                        static_cast<int64_t>(builder::result_count(first)),
                        "the number of the second branch's results");
    graph::NewOp op = nodes::if_op(std::move(first), std::move(second), inputs);
    return builder::add_control(g, std::move(op), inputs);
  });
}

std::vector<Value> GraphBuilder::loop(Value count, Value condition, const std::vector<Value>& state,
                                      const GraphBody& body) {
  return state_->call_for_list("Loop", [&](builder::Call& g) {
    require(count || condition, "it has neither a count nor a condition, so it never ends");
    require(body != nullptr, "the body is missing");
    builder::Terms inputs = {
        count ? builder::single(g, count, DType::s64, "the count") : nodes::list_of(g, {INT64_MAX}),
        condition ? builder::single(g, condition, DType::boolean, "the condition")
                  : g.constant(ops::filled(DType::boolean, {}, 1))};
    const nodes::Declarations declared = builder::append_state(g, state, inputs);
    builder::Types types = nodes::loop_state_types(inputs, declared);
    // The node's body also gets the condition, and always returns one.
    graph::Body built = builder::body_of(g, types, [&](std::vector<Value> parameters) {
      const Value goes_on = parameters[1];
      parameters.erase(parameters.begin() + 1);
      std::vector<Value> results = body(parameters);
      if (!condition) results.insert(results.begin(), goes_on);
      return results;
    });
    const nodes::Declarations results(builder::result_count(built));
    graph::NewOp op = nodes::loop_op(std::move(built), std::move(types), results, inputs);
    return builder::add_control(g, std::move(op), inputs);
  });
}

std::vector<Value> GraphBuilder::scan(const std::vector<Value>& state,
                                      const std::vector<Value>& scanned, const GraphBody& body) {
  return state_->call_for_list("Scan", [&](builder::Call& g) {
    builder::Terms inputs;
    nodes::ScanOptions options = {.declared_inputs = builder::append_state(g, state, inputs)};
    builder::Types types;
    for (builder::Term input : inputs) {
      types.push_back(nodes::carried_type(input->type, input->type.shape));
    }
    for (const Value value : scanned) {
      graph::TensorType& type = types.emplace_back(inputs.emplace_back(g.plain(value))->type);
      require(!type.has_rank(0), "a scanned value has no axis");
      if (type.shape) type.shape->erase(type.shape->begin());
    }
    require(!scanned.empty() && std::ranges::all_of(types, &graph::TensorType::is_tensor),
            "it must scan at least one value, and takes only tensors");
    graph::Body built = builder::body_of(g, types, body);
    const size_t results = std::max(builder::result_count(built), state.size());
    options.inputs.resize(scanned.size());
    options.outputs.resize(results - state.size());
    options.declared_inputs.resize(inputs.size());
    options.declared_outputs.resize(results);
    graph::NewOp op = nodes::scan_op(
        std::move(options), [&](const builder::Types&) { return std::move(built); }, inputs);
    return builder::add_control(g, std::move(op), inputs);
  });
}

std::vector<Value> GraphBuilder::map_sequences(const std::vector<Value>& sequences,
                                               const GraphBody& body) {
  return state_->call_for_list("SequenceMap", [&](builder::Call& g) {
    require(!sequences.empty(), "there are no sequences");
    builder::Terms inputs(sequences.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = g.plain(sequences[i]);
    graph::NewOp op = nodes::sequence_map_op(
        [&](const builder::Types& items) { return builder::body_of(g, items, body); }, inputs);
    return builder::add_control(g, std::move(op), inputs);
  });
}

}  // namespace lowbit
