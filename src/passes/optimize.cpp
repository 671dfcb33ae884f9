#include "graph/control_flow.h"
#include "passes/passes.h"

namespace lowbit::passes {

void optimize(Graph& graph) {
  // Passes ask whether a value has one reader, so those that leave nodes unread are followed by a
  // sweep. Weights stay behind their DQ nodes until integer operators have had the chance of them.
  remove_dead_nodes(graph);
  fold_constants(graph, Fold::all_but_dequantize);
  graph.for_each([](Node& node) {
    node.infer();
    node.op->simplify(node);
  });

  recognize_formulas(graph);
  recognize_attention(graph);
  recognize_row_quantization(graph);
  propagate_layout(graph);
  remove_dead_nodes(graph);
  fuse_padding(graph);
  move_data_as_integers(graph);
  remove_dead_nodes(graph);
  fold_constants(graph, Fold::all_but_dequantize);

  tabulate_functions(graph);
  fuse_gates(graph);
  keep_weights_quantized(graph);
  fuse_dynamic_products(graph);
  fuse_biases(graph);
  fuse_channel_maps(graph);
  fuse_clamps(graph);

  lower_to_integers(graph);
  remove_dead_nodes(graph);
  fold_constants(graph, Fold::all);
  fuse_clamps(graph);  // Those that had Q and DQ nodes before them.
  fuse_padding(graph);
  prefer_unsigned(graph);
  fuse_residuals(graph);
  fuse_transposes(graph);
  fuse_strips(graph);

  graph.for_each([](Node& node) {
    if (auto* control = node.trait<ControlFlow>()) {
      for (Body& body : control->bodies()) {
        body.graph.is_body = true;
        body.keep_fault_of([&] { optimize(body.graph); });
      }
    }
  });
}

}  // namespace lowbit::passes
