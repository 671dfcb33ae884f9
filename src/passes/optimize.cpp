// The order of the passes: recognise patterns while the graph is as exported, settle the layout,
// fuse in floats, switch to integer operators, and fuse what that made possible.
#include "graph/control_flow.h"
#include "passes/passes.h"

namespace lowbit::passes {

void optimize(Graph& graph) {
  // Many passes need a value to have just one reader, so dead nodes are removed after each pass
  // that leaves some. DQ nodes of weights are folded only after `lower_to_integers`, which takes
  // the integers behind them.
  remove_dead_nodes(graph, Dead::all);
  recognize_embedding_bags(graph);
  keep_blocks_packed(graph);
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
  fuse_expressions(graph);
  fuse_strips(graph);
  join_products(graph);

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
