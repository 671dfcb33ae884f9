// Weights in GGUF's block formats stay in them.
#include "nodes/copy/copy.h"
#include "nodes/embedding/embedding.h"
#include "nodes/matmul/gguf_matmul.h"
#include "nodes/matmul/matmul.h"
#include "ops/packing_memo.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

class BlockReaders {
 public:
  BlockReaders(Graph& graph, const Node& dequantize, const ops::GgufFormat& format)
      : graph_(graph),
        stored_(*dequantize.constant(0)),
        layout_(format, dequantize.output().type.dimension(0),
                dequantize.output().type.dimension(1)) {}

  // `matrix` is the dequantized matrix, or if `is_swapped` its transpose.
  void take_over(const Value& matrix, bool is_swapped) {
    for (const auto [reader, input] : std::vector(matrix.uses)) {
      const std::optional<MatrixOperands> product = matrix_operands(reader);
      const std::optional<int64_t> axis = gather_axis(reader);
      if (product && input == Product::kWeights && product->is_transposed != is_swapped) {
        replace(*reader, gguf_matmul_op(layout_, ops::GgufArithmetic::floats), product->data);
      } else if (!is_swapped && input == 0 && (axis == 0 || axis == -2)) {
        replace(*reader, gguf_gather_op(layout_), reader->input(1));
      } else if (!is_swapped && transpose_order(reader) == AxisOrder{1, 0}) {
        take_over(reader->output(), true);
      }
    }
  }

 private:
  void replace(Node& node, NewOp op, Value* data) {
    if (panels_ == nullptr) {
      const std::string recipe = text("GGUF panels ", layout_.format().name, " ", layout_.rows());
      panels_ = graph_.add_constant(ops::memoized({stored_}, recipe, [&] {
        return ops::pack_gguf_matrix(layout_, ops::bytes_of(stored_)).panels;
      }));
    }
    NewOp labelled = named(node.label, std::move(op));
    graph_.replace(node,
                   graph_.insert(node, node.origin, std::move(labelled), {data, panels_}).output());
  }

  Graph& graph_;
  Tensor stored_;
  ops::GgufLayout layout_;
  Value* panels_ = nullptr;
};

}  // namespace

void keep_blocks_packed(Graph& graph) {
  graph.for_each([&](Node& node) {
    const ops::GgufFormat* format = dequantized_format(node);
    if (!format || !format->type || !node.constant(0) || node.constant(0)->rank() != 1 ||
        !node.output().type.has_rank(2) || node.output().type.size() == 0) {
      return;
    }
    BlockReaders(graph, node, *format).take_over(node.output(), false);
    // Each matrix is freed before the next is packed.
    for (const Use& use : std::vector(node.output().uses)) {
      if (transpose_order(use.node) && use.node->output().uses.empty()) graph.remove(*use.node);
    }
    if (node.output().uses.empty()) graph.remove(node);
  });
}

void join_products(Graph& graph) {
  graph.for_each([&](Node& node) { join_with_siblings(graph, node); });
}

}  // namespace lowbit::passes
