// Attention and recurrent layers.
#include "builder/call.h"
#include "nodes/attention/attention.h"
#include "nodes/recurrent/recurrent.h"
#include "tensor/packed.h"

namespace lowbit {
namespace builder {
namespace {

Term with_heads(Call& g, Value value, int64_t heads, std::string_view role) {
  Term x = g.real(value, role);
  require(rank_of(x) == 4 || (rank_of(x) == 3 && heads != 0), role,
          " must have four axes, or three and a number of heads");
  if (rank_of(x) == 3) return nodes::split_heads(g, x, heads);
  if (heads != 0) check_size(x->type.dimension(1), heads, "a number of heads");
  return x;
}

void check_attention(const nodes::HeadAttention& attention) {
  const graph::TensorType& keys = attention.keys->type;
  const graph::TensorType& values = attention.values->type;
  const int64_t heads = attention.queries->type.dimension(1);
  check_size(keys.dimension(3), attention.queries->type.dimension(3), "the size of a key");
  check_size(values.dimension(2), keys.dimension(2), "the number of values");
  check_size(values.dimension(1), keys.dimension(1), "the number of the values' heads");
  require(heads <= 0 || keys.dimension(1) <= 0 || heads % keys.dimension(1) == 0, heads,
          " heads of queries cannot share ", keys.dimension(1), " heads of keys");
}

// Whether the weights have few bits, with a scale for all, for each row or for blocks along it.
bool suits_integer_rows(const Entry& weights) {
  if (!weights.constant || !weights.is_quantized()) return false;
  const QuantParams& params = weights.constant->quant_params();
  return bit_width(weights.constant->dtype()) <= 8 &&
         params.axis() == (params.block_size() == 0 ? 0 : 1);
}

// Builds a recurrent node's inputs, which have an axis of directions and ONNX's order of gates.
class RecurrentInputs {
 public:
  RecurrentInputs(Call& g, ops::Cell cell, Term data, int64_t hidden)
      : g_(g), hidden_(hidden), rows_(checked_mul(hidden, ops::gate_count(cell))), cell_(cell) {
    inputs[nodes::RecurrentInput::kData] = data;
  }

  void set_weights(size_t input, Value weights, int64_t columns, bool in_integers) {
    const Entry& entry = g_.entry(weights, "a matrix of weights");
    require(entry.type().has_rank(2) && entry.type().dimension(0) == rows_,
            "each matrix of weights must have ", rows_, " rows");
    check_size(entry.type().dimension(1), columns, "the length of a row of weights");
    if (!in_integers) {
      inputs[input] = by_gates(of_data_type(weights, "the weights"));
      return;
    }
    const DType type = entry.type().dtype;
    Term bytes = nodes::cast(g_, g_.state().term_of(entry), unpacked_type(type));
    inputs[input] = nodes::cast(g_, by_gates(bytes), type);
    weight_params.push_back(by_gates(entry.constant->quant_params()));
  }

  void set_biases(Value first, Value second) {
    if (!first && !second) return;
    const auto half = [&](Value bias) {
      if (!bias) return g_.constant(ops::filled(data()->type.dtype, {1, rows_}, 0));
      Term term = of_data_type(bias, "a bias");
      require(term->type.shape == Shape{rows_}, "each bias must be a vector of ", rows_);
      return by_gates(term);
    };
    inputs[nodes::RecurrentInput::kBias] = terms::concat(g_, {half(first), half(second)}, 1);
  }

  void set_state(size_t input, Value state) {
    if (!state) return;
    Term term = of_data_type(state, "an initial state");
    require(rank_of(term) == 2, "an initial state must be [batch, hidden]");
    check_size(term->type.dimension(1), hidden_, "the width of an initial state");
    inputs[input] = terms::unsqueeze(g_, term, {0});
  }

  Terms inputs = Terms(nodes::RecurrentInput::kInitialCell + 1);
  std::vector<QuantParams> weight_params;

 private:
  Term data() const { return inputs[nodes::RecurrentInput::kData]; }

  Term of_data_type(Value value, std::string_view role) {
    Term term = g_.real(value, role);
    nodes::check_same_type(data(), term, role);
    return term;
  }

  // Where each of the node's gates is among PyTorch's.
  graph::Ints gate_order() const {
    if (cell_ == ops::Cell::rnn) return {0};
    return cell_ == ops::Cell::lstm ? graph::Ints{0, 3, 1, 2} : graph::Ints{1, 0, 2};
  }

  Term by_gates(Term rows) {
    Terms gates;
    for (const int64_t gate : gate_order()) {
      gates.push_back(terms::slice(g_, rows, 0, gate * hidden_, (gate + 1) * hidden_));
    }
    return terms::unsqueeze(g_, terms::concat(g_, gates, 0), {0});
  }

  QuantParams by_gates(const QuantParams& params) const {
    if (params.granularity() == Granularity::per_tensor) return params;
    const int64_t count = std::ssize(params.scales()) / ops::gate_count(cell_);
    std::vector<double> scales;
    std::vector<int64_t> zero_points;
    for (const int64_t gate : gate_order()) {
      std::copy_n(params.scales().begin() + gate * count, count, std::back_inserter(scales));
      std::copy_n(params.zero_points().begin() + gate * count, count,
                  std::back_inserter(zero_points));
    }
    if (params.block_size() == 0) return QuantParams::per_channel(scales, zero_points, 0);
    return QuantParams::per_block(scales, zero_points, 1, params.block_size());
  }

  Call& g_;
  int64_t hidden_;
  int64_t rows_;
  ops::Cell cell_;
};

std::vector<ops::Activation> activations_of(RecurrentCell cell) {
  const ops::Activation gate = {ops::UnaryFormula{ops::UnaryFunction::sigmoid}};
  const ops::Activation squash = {ops::UnaryFormula{ops::UnaryFunction::tanh}};
  if (cell == RecurrentCell::lstm) return {gate, squash, squash};
  if (cell == RecurrentCell::gru) return {gate, squash};
  return {cell == RecurrentCell::rnn_tanh ? squash : ops::Activation{.min = 0}};
}

std::vector<Value> recurrent_layer(Call& g, RecurrentCell cell, Value x, Value input_weights,
                                   Value state_weights, const RecurrenceOptions& options) {
  using enum nodes::RecurrentInput::Index;
  ops::RecurrentOptions spec = {.linear_before_reset = cell == RecurrentCell::gru,
                                .has_lengths = options.lengths.id != 0,
                                .has_initial_hidden = options.initial_hidden.id != 0,
                                .has_initial_cell = options.initial_cell.id != 0};
  if (cell == RecurrentCell::lstm) spec.cell = ops::Cell::lstm;
  if (cell == RecurrentCell::gru) spec.cell = ops::Cell::gru;
  require(cell == RecurrentCell::lstm || !options.initial_cell, "only an LSTM has a cell state");
  const auto swapped = [&](Term term) {
    return options.batch_first ? terms::transpose(g, term, {1, 0, 2}) : term;
  };
  Term data = g.real(x);
  nodes::check_floats(data, "the input");
  require(rank_of(data) == 3, "the input has ", rank_of(data), " axes, but must have 3");
  const int64_t hidden = g.entry(state_weights, "the state's weights").type().dimension(1);
  require(hidden > 0, "the state's weights must be a matrix of a fixed shape");

  const bool in_integers = options.quantize_input && data->type.dtype == DType::f32 &&
                           suits_integer_rows(g.entry(state_weights)) &&
                           suits_integer_rows(g.entry(input_weights, "the input's weights"));
  RecurrentInputs layer(g, spec.cell, swapped(data), hidden);
  layer.set_weights(kInputWeights, input_weights, data->type.dimension(2), in_integers);
  layer.set_weights(kStateWeights, state_weights, hidden, in_integers);
  layer.set_biases(options.input_bias, options.state_bias);
  layer.set_state(kInitialHidden, options.initial_hidden);
  layer.set_state(kInitialCell, options.initial_cell);
  if (options.lengths)
    layer.inputs[kLengths] = g.indices(options.lengths, DType::s32, "the lengths");

  const auto direction = options.reverse ? nodes::Direction::reverse : nodes::Direction::forward;
  const Terms& outputs =
      g.add_node(nodes::recurrent_op(
                     spec, {direction, hidden, activations_of(cell), layer.weight_params}),
                 layer.inputs)
          .outputs();
  std::vector<Value> results(3);
  results[0] = g.finish(swapped(terms::squeeze(g, outputs[0], {1})), x);
  for (size_t i = 1; i < outputs.size(); ++i) {
    results[i] = g.finish(terms::squeeze(g, outputs[i], {0}), x);
  }
  return results;
}

}  // namespace
}  // namespace builder

Value GraphBuilder::attention(Value queries, Value keys, Value values,
                              const AttentionOptions& options) {
  return state_->call("Attention", [&](builder::Call& g) {
    require(options.window == 0 || (options.window > 0 && options.causal), "the window is ",
            options.window, ", but must be 0, or positive for causal attention");
    const int64_t key_heads = options.key_heads != 0 ? options.key_heads : options.heads;
    nodes::HeadAttention attention = {builder::with_heads(g, queries, options.heads, "the queries"),
                                      builder::with_heads(g, keys, key_heads, "the keys"),
                                      builder::with_heads(g, values, key_heads, "the values")};
    builder::check_attention(attention);
    attention.spec = {.pads_masks = false,
                      .scale = options.scale,
                      .softcap = options.softcap,
                      .look_back = options.window - 1,
                      .look_ahead = options.causal ? 0 : -1,
                      .zero_rows = ops::ZeroRows::masked};
    if (options.mask) attention.masks = {g.real(options.mask, "the mask")};
    if (options.causal) {
      attention.positions = terms::minus(g, terms::size_of(g, attention.keys, 2),
                                         terms::size_of(g, attention.queries, 2));
    }
    builder::Term y = attention.add_to(g);
    return g.finish(g.entry(queries).type().has_rank(3) ? nodes::merge_heads(g, y) : y, queries);
  });
}

Value GraphBuilder::rotary(Value x, Value cosines, Value sines, const RotaryOptions& options) {
  return state_->call("RotaryEmbedding", [&](builder::Call& g) {
    builder::Term input = g.f32(x);
    const int64_t width = input->type.dimension(-1);
    const bool is_merged = builder::rank_of(input) == 3;
    require(is_merged ? options.heads > 0 && (width < 0 || width % options.heads == 0)
                      : input->type.has_rank(4),
            "the input must have four axes, or three and a number of heads that divides the last");
    const int64_t size = is_merged && width >= 0 ? width / options.heads : width;
    const int64_t rotated = options.rotated != 0 ? options.rotated : size;
    require(options.rotated >= 0 && (size < 0 || (rotated <= size && rotated % 2 == 0)),
            "cannot rotate ", rotated, " of a head's ", size, " channels in pairs");
    const auto table = [&](Value value, std::string_view role) {
      builder::Term term = g.f32(value, role);
      if (rotated >= 0)
        builder::check_size(term->type.dimension(-1), rotated / 2, "the number of angles");
      return term->type.has_rank(2) ? terms::unsqueeze(g, term, {0}) : term;
    };
    const builder::Terms inputs = {input, table(cosines, "the cosines"), table(sines, "the sines")};
    return g.finish(
        g.add(nodes::rotary_op({options.heads, options.rotated, options.interleaved}), inputs), x);
  });
}

Recurrence GraphBuilder::recurrent(RecurrentCell cell, Value x, Value input_weights,
                                   Value state_weights, const RecurrenceOptions& options) {
  const char* other = cell == RecurrentCell::gru ? "GRU" : "RNN";
  const std::vector<Value> results =
      state_->call_for_list(cell == RecurrentCell::lstm ? "LSTM" : other, [&](builder::Call& g) {
        return builder::recurrent_layer(g, cell, x, input_weights, state_weights, options);
      });
  return {results[0], results[1], results[2]};
}

}  // namespace lowbit
