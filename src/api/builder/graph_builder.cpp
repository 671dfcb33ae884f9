// The two methods of the builder that need more than nodes: the importer of ONNX, and a session.
#include "lowbit/graph_builder.h"

#include "builder/call.h"
#include "import/named_operator.h"
#include "passes/passes.h"

namespace lowbit {

std::vector<Value> GraphBuilder::onnx(std::string_view op, const std::vector<Value>& inputs,
                                      const OnnxAttributes& attributes,
                                      const OnnxOptions& options) {
  return state_->call_for_list(op, [&](builder::Call& g) {
    require(op != "If" && op != "Loop" && op != "Scan" && op != "SequenceMap",
            "it needs a body; use if_else, loop, scan or map_sequences");
    builder::Terms terms(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) terms[i] = g.plain(inputs[i], text("input ", i));
    }
    return g.record(add_named_operator(
        g.halves(), {g.origin(), std::move(terms), attributes, options}, state_->random_nodes));
  });
}

Session GraphBuilder::build(const SessionOptions& options) {
  with_context("build", [&] {
    state_->outermost_graph();
    require(!state_->outputs.empty(), "the graph has no outputs");
    require(options.signature.empty(), "a built graph has no signatures");
  });
  const auto take = [&] {
    graph::Model model = state_->take_model();
    passes::remove_dead_nodes(model.graph, passes::Dead::all);
    return model;
  };
  return {take, options};
}

}  // namespace lowbit
