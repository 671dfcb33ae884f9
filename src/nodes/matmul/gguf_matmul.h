// Products with weights in GGUF's block formats.
#pragma once

#include "nodes/checks.h"
#include "ops/matmul/gguf_matmul.h"

namespace lowbit::nodes {

/// Its inputs are those of `Product`. The weights are the constant panels of `layout`.
NewOp gguf_matmul_op(const ops::GgufLayout& layout, ops::GgufArithmetic arithmetic);

/// If `node` is such a product in integers, makes one node of it and the later ones that can share
/// its quantized input.
void join_with_siblings(Graph& graph, Node& node);

}  // namespace lowbit::nodes
