#include "import/tflite/operators/lstm.h"

#include <algorithm>
#include <cmath>

#include "builder/terms.h"
#include "graph/folding.h"
#include "import/tflite/operators/weights.h"
#include "nodes/control_flow.h"
#include "nodes/matmul/matmul.h"
#include "nodes/recurrent/recurrent.h"

namespace lowbit::tflite {
namespace {

float limit_or_none(float clip) { return clip > 0 ? clip : HUGE_VALF; }

Value* within(Builder& g, Value* x, float limit) {
  return std::isinf(limit) ? x : clamped(g, x, -limit, limit);
}

Value* gate_sum(Builder& g, const Lstm::GateWeights& gate, Value* x, Lstm::State state) {
  constexpr float kNormEpsilon = 1e-8F;
  Value* sum = matmul(g, x, g.constant(*gate.from_input), true);
  sum = plus(g, sum, matmul(g, state.output, g.constant(*gate.from_state), true));
  if (gate.peephole) sum = plus(g, sum, times(g, state.cell, g.constant(*gate.peephole)));
  if (gate.norm_scale) {
    sum = times(g, g.add(normalization_op({.epsilon = kNormEpsilon}), {sum}),
                g.constant(*gate.norm_scale));
  }
  return gate.bias ? plus(g, sum, g.constant(*gate.bias)) : sum;
}

}  // namespace

std::optional<Tensor> constant_weights(Operation& op, size_t input) {
  if (!op.has_input(input) || op.packed(input)->type.size() == 0) return {};
  Value* real = real_weights(op, input);
  if (!is_dequantize(real->producer)) return constant_of(real, text("input ", input));
  constant_of(real->producer->input(0), text("input ", input));
  return folded(*real->producer)[0];
}

Lstm::Lstm(Operation& op, size_t first, size_t cell_state, std::optional<size_t> norms) {
  enum Offset : size_t {
    kFromInput = 0,
    kFromState = 4,
    kPeepholes = 8,
    kBiases = 11,
    kProjection = 15
  };
  enum { kActivation, kCellClip, kProjectionClip };
  for (size_t i = 0; i < gates.size(); ++i) {
    GateWeights& gate = gates[i];
    gate.from_input = constant_weights(op, first + kFromInput + i);
    gate.from_state = constant_weights(op, first + kFromState + i);
    gate.bias = constant_weights(op, first + kBiases + i);
    if (i != kCell)
      gate.peephole = constant_weights(op, first + kPeepholes + std::min<size_t>(i, 2));
    if (norms) gate.norm_scale = constant_weights(op, *norms + i);
    if (i == kInput && !gate.from_input) continue;
    require(gate.from_input && gate.from_state && gate.from_input->rank() == 2 &&
                gate.from_state->rank() == 2,
            "gate ", i, " needs two matrices of weights");
  }
  projection = constant_weights(op, first + kProjection);
  projection_bias = constant_weights(op, first + kProjection + 1);
  function = op.options.byte(kActivation);
  cell_limit = limit_or_none(op.options.number<float>(kCellClip));
  projection_limit = limit_or_none(op.options.number<float>(kProjectionClip));
  if (const std::optional<Encoding> cell = op.input_info(cell_state).encoding()) {
    cell_limit = std::min(cell_limit, limit_or_none(cell->scale * INT16_MAX));  // It saturates.
  }
}

Lstm::State Lstm::step(Builder& g, Value* x, State last) const {
  const auto opening = [&](Gate gate, Value* cell) {
    return apply(g, {UnaryFunction::sigmoid}, gate_sum(g, gates[gate], x, {last.output, cell}));
  };
  Value* forget = opening(kForget, last.cell);
  Value* input = gates[kInput].from_input ? opening(kInput, last.cell)
                                          : minus(g, scalar_like(g, x, 1), forget);
  Value* added = times(g, input, activation(g, gate_sum(g, gates[kCell], x, last), function));
  Value* cell = within(g, plus(g, times(g, forget, last.cell), added), cell_limit);
  Value* shown = opening(kOutput, cell);
  Value* output = times(g, shown, activation(g, cell, function));
  if (!projection) return {output, cell};
  output = matmul(g, output, g.constant(*projection), true);
  if (projection_bias) output = plus(g, output, g.constant(*projection_bias));
  return {within(g, output, projection_limit), cell};
}

Value* Lstm::run(Builder& g, Value* sequence, bool is_reversed) const {
  const auto is_plain = [](const GateWeights& gate) {
    return gate.from_input && gate.bias && !gate.peephole && !gate.norm_scale;
  };
  if (!projection && function == kTanhActivation && std::ranges::all_of(gates, is_plain)) {
    return run_as_one_node(g, sequence, is_reversed);
  }
  const auto in_order = [&](Value* x) {
    return is_reversed ? slice(g, x, 0, -1, INT64_MIN, -1) : x;
  };
  return in_order(run_as_loop(g, in_order(sequence)));
}

Value* Lstm::run_as_one_node(Builder& g, Value* sequence, bool is_reversed) const {
  const auto joined = [&](std::optional<Tensor> GateWeights::*part) {
    std::vector<Value*> parts;
    for (const Gate gate : {kInput, kOutput, kForget, kCell})
      parts.push_back(g.constant(*(gates[gate].*part)));
    return unsqueeze(g, concat(g, parts, 0), {0});
  };
  Value* bias = joined(&GateWeights::bias);
  const std::vector inputs = {
      sequence, joined(&GateWeights::from_input), joined(&GateWeights::from_state),
      concat(g, {bias, zeros(g, DType::f32, g.add(shape_op(), {bias}))}, 1)};
  const ops::Activation sigmoid = {ops::UnaryFormula{UnaryFunction::sigmoid}};
  const ops::Activation tanh = {ops::UnaryFormula{UnaryFunction::tanh}};
  const RecurrentLayout layout = {
      is_reversed ? Direction::reverse : Direction::forward, kUnknown, {sigmoid, tanh, tanh}};
  return squeeze(
      g, g.add(recurrent_op({.cell = ops::Cell::lstm, .cell_clip = cell_limit}, layout), inputs),
      {1});
}

Value* Lstm::run_as_loop(Builder& g, Value* sequence) const {
  const Shape& sizes = gates[kForget].from_state->shape();  // The cell's and the output's.
  const auto first = [&](int64_t size) {
    return zeros(g, DType::f32, concat(g, {size_of(g, sequence, 1), list_of(g, {size})}, 0));
  };
  std::vector inputs = {size_of(g, sequence, 0), g.constant(ops::filled(DType::boolean, {}, 1)),
                        first(sizes[1]), first(sizes[0])};
  const Declaration matrix = {.shape = Shape(2)};
  const std::vector<TensorType> types = loop_state_types(inputs, {{}, {}, matrix, matrix});
  Body body = {.captures = {sequence}};
  for (const TensorType& type : types) body.graph.add_input(type);
  body.graph.add_input(sequence->type);
  enum { kTime, kGoesOn, kLastOutput, kLastCell, kSequence };
  const std::vector<Value*>& given = body.graph.inputs();
  Builder inner(body.graph, g.origin());
  const State next = step(inner, inner.add(gather_op(0), {given[kSequence], given[kTime]}),
                          {given[kLastOutput], given[kLastCell]});
  for (Value* result : {given[kGoesOn], next.output, next.cell, next.output})
    body.graph.add_output(result);
  NewOp loop = loop_op(std::move(body), types, Declarations(4), inputs);
  return g.add_node(std::move(loop), inputs).outputs().back();
}

}  // namespace lowbit::tflite
