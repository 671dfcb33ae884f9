// Rewrites of a graph that keep its meaning. Each takes time linear in the graph's size. Q and DQ
// are short for QuantizeLinear and DequantizeLinear, and a "product" is a convolution or a matrix
// product.
#pragma once

#include "nodes/checks.h"

namespace lowbit::passes {

using namespace nodes;  // NOLINT(google-build-using-namespace): passes are written in its terms.

/// Runs them all, in the order that they depend on.
void optimize(Graph& graph);

/// A node that the model never reads goes in any case. One whose readers were optimised away may
/// still have indices to check.
enum class Dead : uint8_t { all, unless_checking };
void remove_dead_nodes(Graph& graph, Dead which = Dead::unless_checking);

/// Which nodes with constant inputs `fold_constants` computes.
enum class Fold : uint8_t { all, all_but_dequantize };
void fold_constants(Graph& graph, Fold fold);

/// Replaces normalisations, GELU and softmax that are written out by one node each.
void recognize_formulas(Graph& graph);
/// Does the same for attention, and lets it do the work of the transposes around it.
void recognize_attention(Graph& graph);
/// Does the same for quantization with a scale for each row.
void recognize_row_quantization(Graph& graph);
/// Does the same for sums, means and maxima of a table's rows, which exporters write as loops. It
/// needs the nodes as they were imported.
void recognize_embedding_bags(Graph& graph);

/// Pushes the transposes after convolutions and pools through the nodes that follow, and cancels
/// those that meet.
void propagate_layout(Graph& graph);

/// Moves DQ nodes after data movement and Q nodes before it, so that bytes are moved.
void move_data_as_integers(Graph& graph);

/// Replaces elementwise nodes that lead from one 8-bit value to another by a look-up table.
void tabulate_functions(Graph& graph);

/// Replaces DQ, operator, Q by the operator's integer form.
void lower_to_integers(Graph& graph);

/// Stores s8 activations that stay inside the graph as u8, which products read without a copy.
void prefer_unsigned(Graph& graph);

/// Moves padding with zeros into the convolutions that read it.
void fuse_padding(Graph& graph);
/// Turns `x * g(x)` into one function, where there is one.
void fuse_gates(Graph& graph);
/// Gives float products and tables the 4- or 8-bit constants behind their DQ nodes.
void keep_weights_quantized(Graph& graph);
/// Does the same for the blocks behind a DequantizePacked node.
void keep_blocks_packed(Graph& graph);
/// Makes one node of the products of one value with several matrices of such blocks.
void join_products(Graph& graph);

/// Joins an integer product with the Cast and the Mul that scale its sums.
void fuse_dynamic_products(Graph& graph);
/// Lets a product read its second input from before a swap of the last two axes.
void fuse_transposes(Graph& graph);

void fuse_biases(Graph& graph);
/// Fuses per-channel scales and shifts into the node before, or else into one channel affine node.
void fuse_channel_maps(Graph& graph);
void fuse_clamps(Graph& graph);
void fuse_residuals(Graph& graph);
/// Makes one node of connected elementwise ones, or moves them into the product before them.
void fuse_expressions(Graph& graph);
/// Makes one node of consecutive convolutions on large images, which runs them by strips of rows.
void fuse_strips(Graph& graph);

}  // namespace lowbit::passes
