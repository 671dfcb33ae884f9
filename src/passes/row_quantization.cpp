// Symmetric quantization with a scale for each row, as the quantizer writes it:
//
//   v      = x * factors                                   (optional)
//   scale  = Max(ReduceMax(Abs(v), last axis) / limit, least_scale)
//   levels = QuantizeLinear(v * Reciprocal(scale), 1)      (or of v / scale)
#include "nodes/matmul/matmul.h"
#include "ops/elementwise/cast.h"
#include "passes/matching.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

// Reads the limit and the least scale, if `scale` follows from the rows of `rows`.
bool match_scale(const Value* scale, const Value* rows, ops::RowQuantizeSpec& spec) {
  for (const auto [ratio, floor] : operands_of(scale, Function::maximum)) {
    for (const auto [peak, divisor] : operands_of(ratio, Function::divide)) {
      const std::optional<double> limit = constant_beside(*divisor, *rows);
      const std::optional<double> least_scale = constant_beside(*floor, *rows);
      if (!limit || !least_scale || axes_of(peak, Function::max) != Ints{-1} ||
          argument_of(argument_of(peak, Function::max), Function::abs) != rows) {
        continue;
      }
      spec.limit = static_cast<float>(*limit);
      spec.least_scale = static_cast<float>(*least_scale);
      return ops::is_supported(spec);
    }
  }
  return false;
}

// What `rows` is before a constant factor for each channel, which goes into `spec`.
Value* take_factors(Value* rows, ops::RowQuantizeSpec& spec) {
  for (const auto [x, factors] : operands_of(rows, Function::multiply)) {
    const int64_t length = factors->type.size();
    // Against a free size of 1 the factors would broadcast.
    if (factors->constant && length > 1 && x->type.dimension(-1) == length &&
        is_channel_vector(factors->type, x->type, length)) {
      spec.factors = ops::elements_as<float>(*factors->constant);
      return x;
    }
  }
  return rows;
}

bool replace(Graph& graph, Node& quantize, Value* rows, Value* scale, bool divides) {
  ops::RowQuantizeSpec spec = {.output = quantize.writes().type, .divides = divides};
  if (!match_scale(scale, rows, spec)) return false;
  Value* x = take_factors(rows, spec);
  // The scale may have readers before the Q node.
  Node& fused = graph.insert(*scale->producer, quantize.origin,
                             {"QuantizeRows", row_quantize_op(std::move(spec))}, {x});
  fused.output_encoding = quantize.output_encoding;
  move_uses(*scale, fused.output(1));
  graph.replace(quantize, fused.output());
  return true;
}

bool rounds_symmetrically(const Node& node) {
  const std::optional<Encoding>& to = node.output_encoding;
  return is_quantize(&node) && to && !node.input_encoding(0) && to->scale == 1 &&
         to->zero_point + ops::sign_flip(to->type) == 128;
}

void recognize(Graph& graph, Node& quantize) {
  for (const auto [rows, scale] : operands_of(quantize.input(0), Function::divide)) {
    if (replace(graph, quantize, rows, scale, true)) return;
  }
  for (const auto [rows, inverse] : operands_of(quantize.input(0), Function::multiply)) {
    if (replace(graph, quantize, rows, argument_of(inverse, Function::reciprocal), false)) return;
  }
}

}  // namespace

void recognize_row_quantization(Graph& graph) {
  graph.for_each([&](Node& node) {
    if (rounds_symmetrically(node)) recognize(graph, node);
  });
  remove_dead_nodes(graph);
}

}  // namespace lowbit::passes
