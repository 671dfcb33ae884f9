// Turns DQ, operator, Q into one integer operator, which reads the integers before the DQ nodes and
// writes those after the Q nodes. A DQ node stays if anything else reads it. A Q node is removed
// only if another node takes over its rounding and clamping.
#include <algorithm>

#include "passes/passes.h"
#include "passes/qdq.h"

namespace lowbit::passes {
namespace {

void read_integers(Node& node, size_t input) {
  const Value& real = *node.input(input);
  node.set_input(input, real.producer->input(0), dequantized_from(real));
}

// Integer operators multiply levels by a ratio of scales, which must leave room for them in f32.
bool has_usable_ratio(const Node& node, size_t inputs, const Encoding& output) {
  double ratio = 1 / double{output.scale};
  for (size_t i = 0; i < inputs; ++i)
    ratio *= std::max(dequantized_from(*node.input(i))->scale, 1.0F);
  return ratio <= 0x1p100;
}

void lower(Graph& graph, Node& node, HasIntegerForm& form) {
  const size_t inputs = form.encoded_inputs(node);
  for (size_t i = 0; i < inputs; ++i) {
    if (!dequantized_from(*node.input(i))) return;
  }
  const std::optional<Encoding> output = quantized_to(node.output());
  const bool can_write = output ? has_usable_ratio(node, inputs, *output) : form.can_write_floats();
  if (!can_write || !form.adopt_integers(graph, node)) return;
  for (size_t i = 0; i < inputs; ++i) read_integers(node, i);
  if (!output) return;
  node.output_encoding = output;
  node.output().type.dtype = output->type;
  remove_quantizers(graph, node.output());
}

// DQ then Q is a requantization, or nothing at all.
void shorten(Graph& graph, Node& quantize) {
  const std::optional<Encoding> input = dequantized_from(*quantize.input(0));
  if (!input || !quantize.output_encoding) return;
  read_integers(quantize, 0);
  if (input == quantize.output_encoding) graph.replace(quantize, *quantize.input(0));
}

}  // namespace

void lower_to_integers(Graph& graph) {
  graph.for_each([&](Node& node) {
    if (auto* form = node.trait<HasIntegerForm>()) return lower(graph, node, *form);
    if (is_quantize(&node)) shorten(graph, node);
  });
}

}  // namespace lowbit::passes
