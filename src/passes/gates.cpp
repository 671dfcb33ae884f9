// Exporters write SiLU and HardSwish as `x * f(x)`. This pass makes one node of the two.
#include "graph/function.h"
#include "nodes/elementwise/elementwise.h"
#include "passes/passes.h"

namespace lowbit::passes {

void fuse_gates(Graph& graph) {
  graph.for_each([&](Node& product) {
    if (function_of(product) != Function::multiply) return;
    for (size_t input = 0; input < 2; ++input) {
      const Value& factor = *product.input(input);
      const auto formula = factor.sole_reader() ? gated_formula(factor.producer) : std::nullopt;
      if (!formula || factor.producer->input(0) != product.input(1 - input)) continue;
      Node& gate = *factor.producer;
      gate.op = unary_op(*formula).op;
      return graph.fuse(gate, product);
    }
  });
}

}  // namespace lowbit::passes
