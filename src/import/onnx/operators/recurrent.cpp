// RNN, GRU and LSTM, and ONNX Runtime's LSTM with 8-bit weights.
#include <cctype>

#include "import/onnx/operators/operators.h"
#include "nodes/copy/copy.h"
#include "nodes/recurrent/recurrent.h"

namespace lowbit::onnx {
namespace {

using ops::Activation;
using ops::Cell;

// The values of `activation_alpha` or `activation_beta`, which go to the functions that take one.
class Parameters {
 public:
  Parameters(Attributes& attributes, std::string_view name)
      : values_(attributes.find<std::vector<float>>(name).value_or(std::vector<float>())) {}

  float next(float fallback) { return used_ < values_.size() ? values_[used_++] : fallback; }

 private:
  std::vector<float> values_;
  size_t used_ = 0;
};

Activation activation_named(const std::string& spelling, Parameters& alphas, Parameters& betas) {
  using enum ops::UnaryFunction;
  using ops::UnaryFormula;
  std::string name;
  for (const unsigned char letter : spelling) name += static_cast<char>(std::tolower(letter));
  if (name == "relu") return {.min = 0};
  if (name == "tanh") return {UnaryFormula{tanh}};
  if (name == "sigmoid") return {UnaryFormula{sigmoid}};
  if (name == "affine") return {.scale = alphas.next(1), .shift = betas.next(0)};
  if (name == "leakyrelu") return {UnaryFormula{leaky_relu, alphas.next(0.01F)}};
  if (name == "thresholdedrelu") return {UnaryFormula{thresholded_relu, alphas.next(1)}};
  if (name == "scaledtanh") {
    return {.formula = UnaryFormula{tanh}, .inner_scale = betas.next(1), .scale = alphas.next(1)};
  }
  if (name == "hardsigmoid")
    return {UnaryFormula{hard_sigmoid, alphas.next(0.2F), betas.next(0.5F)}};
  if (name == "elu") return {UnaryFormula{elu, alphas.next(1)}};
  if (name == "softsign") return {UnaryFormula{softsign}};
  if (name == "softplus") return {UnaryFormula{softplus}};
  fail(ErrorCode::unsupported, "the activation \"", spelling, "\" is not supported");
}

RecurrentLayout read_layout(Attributes& attributes, const Strings& usual) {
  RecurrentLayout layout{
      attributes.choice<Direction>("direction", {"forward", "reverse", "bidirectional"}),
      attributes.integer("hidden_size", kUnknown),
      {}};
  Strings defaults = usual;
  if (layout.directions() == 2) defaults.insert(defaults.end(), usual.begin(), usual.end());
  Strings names = attributes.find<Strings>("activations").value_or(defaults);
  // The specification's default for RNN has two names, whatever the direction.
  if (defaults.size() == 1 && names.size() == 2) names.pop_back();
  require(names.size() == defaults.size(), "it has ", names.size(), " activations, but needs ",
          defaults.size());
  Parameters alphas(attributes, "activation_alpha");
  Parameters betas(attributes, "activation_beta");
  for (const std::string& name : names) {
    layout.activations.push_back(activation_named(name, alphas, betas));
  }
  return layout;
}

// 8-bit weights have the gates on their last axis.
void read_quantized_weights(Import& import, std::vector<Value*>& inputs) {
  inputs.resize(RecurrentInput::kStateZeroPoints + 1);
  for (const auto& [weights, scales] :
       {std::pair{RecurrentInput::kInputWeights, RecurrentInput::kInputScales},
        {RecurrentInput::kStateWeights, RecurrentInput::kStateScales}}) {
    inputs[scales] = import.input(scales);
    inputs[scales + 1] = import.input(scales + 1);
    check_type(inputs[weights], {DType::u8, DType::s8}, "the weights");
    check_type(inputs[scales], {DType::f32}, "a scale");
    check_same_type(inputs[weights], inputs[scales + 1], "a zero point");
    inputs[weights] = import.add(transpose_op({0, 2, 1}), {inputs[weights]});
  }
  check_type(inputs[RecurrentInput::kData], {DType::f32}, "the input");
}

std::vector<Value*> read_inputs(Import& import, Cell cell, bool is_quantized) {
  Value* data = import.input(RecurrentInput::kData);
  check_floats(data, "the input");
  std::vector<Value*> inputs(RecurrentInput::kPeepholes + 1);
  for (size_t i = 0;
       i < (cell == Cell::lstm ? inputs.size() : size_t{RecurrentInput::kInitialCell}); ++i) {
    const bool is_needed = i < RecurrentInput::kBias;
    inputs[i] = is_needed ? import.input(i) : import.optional_input(i);
    if (!inputs[i] || i == RecurrentInput::kLengths || (is_needed && is_quantized)) continue;
    check_same_type(data, inputs[i], text("input ", i));
  }
  check_type(inputs[RecurrentInput::kLengths], {DType::s32}, "the lengths");
  if (is_quantized) read_quantized_weights(import, inputs);
  return inputs;
}

void import_recurrent(Import& import, ops::RecurrentOptions options, const Strings& activations,
                      bool is_quantized = false) {
  const bool is_batch_first = import.attributes.flag("layout");
  const auto reordered = [&](Value* value, const AxisOrder& order) {
    return value && is_batch_first ? import.add(transpose_op(order), {value}) : value;
  };
  std::vector<Value*> inputs = read_inputs(import, options.cell, is_quantized);
  for (const size_t i :
       {RecurrentInput::kData, RecurrentInput::kInitialHidden, RecurrentInput::kInitialCell}) {
    inputs[i] = reordered(inputs[i], {1, 0, 2});
  }
  options.clip = import.attributes.real("clip", options.clip);
  require(options.clip > 0, "clip is ", options.clip, ", but must be positive");
  options.has_lengths = inputs[RecurrentInput::kLengths] != nullptr;
  options.has_initial_hidden = inputs[RecurrentInput::kInitialHidden] != nullptr;
  options.has_initial_cell = inputs[RecurrentInput::kInitialCell] != nullptr;
  NewOp op = recurrent_op(options, read_layout(import.attributes, activations));
  const std::vector<Value*>& outputs = import.add(std::move(op), inputs)->producer->outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    Value* output = reordered(outputs[i], i == 0 ? AxisOrder{2, 0, 1, 3} : AxisOrder{1, 0, 2});
    import.set_output(i, output);
  }
}

void import_rnn(Import& import) { import_recurrent(import, {.cell = Cell::rnn}, {"Tanh"}); }

void import_gru(Import& import) {
  const bool is_linear = import.attributes.flag("linear_before_reset");
  import_recurrent(import, {.cell = Cell::gru, .linear_before_reset = is_linear},
                   {"Sigmoid", "Tanh"});
}

template <bool IsQuantized>
void import_lstm(Import& import) {
  const bool is_coupled = import.attributes.flag("input_forget");
  import_recurrent(import, {.cell = Cell::lstm, .couples_input_and_forget = is_coupled},
                   {"Sigmoid", "Tanh", "Tanh"}, IsQuantized);
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  return {
      {"", "GRU", import_gru},
      {"", "LSTM", import_lstm<false>},
      {"", "RNN", import_rnn},
      {kMicrosoft, "DynamicQuantizeLSTM", import_lstm<true>},
  };
}

}  // namespace lowbit::onnx
