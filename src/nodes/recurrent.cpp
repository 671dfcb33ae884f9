// RNN, GRU and LSTM. They compute in f32 or f64, with time as the first axis; the importer
// converts.
#include "ops/recurrent/recurrent.h"

#include <algorithm>
#include <cctype>

#include "nodes/cast.h"
#include "nodes/shaping.h"
#include "nodes/transpose.h"

namespace lowbit::nodes {
namespace {

using ops::Activation;
using ops::Cell;

enum Input : uint8_t {
  kData,
  kInputWeights,
  kStateWeights,
  kBias,
  kLengths,
  kInitialHidden,
  kInitialCell,
  kPeepholes,
};

enum class Direction : uint8_t { forward, reverse, bidirectional };

struct Layout {
  Direction direction;
  int64_t hidden;  // `kUnknown` if only the weights tell.
  std::vector<Activation> activations;

  int64_t directions() const { return direction == Direction::bidirectional ? 2 : 1; }
};

class Recurrent final : public Op {
 public:
  Recurrent(ops::RecurrentOptions options, Layout layout)
      : options_(options), layout_(std::move(layout)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& data = node.input_type(kData);
    const int64_t hidden = node.input_type(kStateWeights).dimension(2);
    std::vector<TensorType> types(
        1 + states(), {data.dtype, Shape{layout_.directions(), data.dimension(1), hidden}});
    types[0].shape->insert(types[0].shape->begin(), data.dimension(0));
    return types;
  }

  Need need(const Node& /*node*/, size_t input) const override {
    const bool is_weights = (input > kData && input < kLengths) || input == kPeepholes;
    return is_weights ? Need::value : Need::data;
  }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    check_weights(values);
    std::vector<ops::RecurrentDirection> directions;
    const int64_t functions = std::ssize(layout_.activations) / layout_.directions();
    for (int64_t index = 0; index < layout_.directions(); ++index) {
      const auto part = [&](size_t input) {
        return values[input] ? std::optional((*values[input])[index]) : std::nullopt;
      };
      const auto first = layout_.activations.begin() + index * functions;
      directions.push_back({index == 1 || layout_.direction == Direction::reverse,
                            *part(kInputWeights), *part(kStateWeights), part(kBias),
                            part(kPeepholes), std::vector(first, first + functions)});
    }
    return [this, bind = binder_of(ops::prepare_recurrent(directions, options_))](
               std::span<const Shape> shapes) {
      Binding binding = bind(shapes);
      const Shape& sequence = binding.step.output_shape;
      binding.further_shapes.assign(states(), Shape(sequence.begin() + 1, sequence.end()));
      return binding;
    };
  }

 private:
  size_t states() const { return options_.cell == Cell::lstm ? 2 : 1; }

  void check_weights(const Values& values) const {
    const auto last_size = [&](size_t input) {
      return values[input]->rank() == 0 ? 0 : values[input]->shape().back();
    };
    const int64_t hidden = layout_.hidden == kUnknown ? last_size(kStateWeights) : layout_.hidden;
    require(hidden > 0, "the hidden size is ", hidden, ", but must be positive");
    const int64_t gates = checked_mul(hidden, ops::gate_count(options_.cell));
    const auto check = [&](size_t input, const char* name, Shape expected) {
      expected.insert(expected.begin(), layout_.directions());
      if (!values[input]) return;
      require(values[input]->shape() == expected, name, " has shape ", values[input]->shape(),
              ", but must have ", expected);
    };
    check(kStateWeights, "R", {gates, hidden});
    check(kInputWeights, "W", {gates, last_size(kInputWeights)});
    check(kBias, "B", {2 * gates});
    check(kPeepholes, "P", {3 * hidden});
  }

  ops::RecurrentOptions options_;
  Layout layout_;
};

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
  using Formula = ops::UnaryFormula;
  std::string name;
  for (const unsigned char letter : spelling) name += static_cast<char>(std::tolower(letter));
  if (name == "relu") return {.min = 0};
  if (name == "tanh") return {Formula{tanh}};
  if (name == "sigmoid") return {Formula{sigmoid}};
  if (name == "affine") return {.scale = alphas.next(1), .shift = betas.next(0)};
  if (name == "leakyrelu") return {Formula{leaky_relu, alphas.next(0.01F)}};
  if (name == "thresholdedrelu") return {Formula{thresholded_relu, alphas.next(1)}};
  if (name == "scaledtanh") {
    return {.formula = Formula{tanh}, .inner_scale = betas.next(1), .scale = alphas.next(1)};
  }
  if (name == "hardsigmoid") return {Formula{hard_sigmoid, alphas.next(0.2F), betas.next(0.5F)}};
  if (name == "elu") return {Formula{elu, alphas.next(1)}};
  if (name == "softsign") return {Formula{softsign}};
  if (name == "softplus") return {Formula{softplus}};
  fail(ErrorCode::unsupported, "the activation \"", spelling, "\" is not supported");
}

Layout read_layout(Attributes& attributes, const Strings& usual) {
  Layout layout{
      read_enum<Direction>(attributes, "direction", {"forward", "reverse", "bidirectional"}),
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

std::vector<Value*> read_inputs(Import& import, Cell cell) {
  Value* data = import.input(kData);
  check_floats(data, "the input");
  std::vector<Value*> inputs(kPeepholes + 1);
  for (size_t i = 0; i < (cell == Cell::lstm ? inputs.size() : size_t{kInitialCell}); ++i) {
    inputs[i] = i < kBias ? import.input(i) : import.optional_input(i);
    if (!inputs[i] || i == kLengths) continue;
    check_same_type(data, inputs[i], text("input ", i));
    inputs[i] = cast(import, inputs[i], computed_as(data->type.dtype));
  }
  check_type(inputs[kLengths], {DType::s32}, "the lengths");
  return inputs;
}

void import_recurrent(Import& import, ops::RecurrentOptions options, const Strings& activations) {
  const bool is_batch_first = import.attributes.flag("layout");
  const auto reordered = [&](Value* value, const AxisOrder& order) {
    return value && is_batch_first ? import.add(transpose_op(order), {value}) : value;
  };
  std::vector<Value*> inputs = read_inputs(import, options.cell);
  for (const size_t i : {kData, kInitialHidden, kInitialCell}) {
    inputs[i] = reordered(inputs[i], {1, 0, 2});
  }
  options.clip = import.attributes.real("clip", options.clip);
  require(options.clip > 0, "clip is ", options.clip, ", but must be positive");
  options.has_lengths = inputs[kLengths] != nullptr;
  options.has_initial_hidden = inputs[kInitialHidden] != nullptr;
  options.has_initial_cell = inputs[kInitialCell] != nullptr;
  NewOp op = import.make<Recurrent>(options, read_layout(import.attributes, activations));
  const std::vector<Value*>& outputs = import.add(std::move(op), inputs)->producer->outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    Value* output = reordered(outputs[i], i == 0 ? AxisOrder{2, 0, 1, 3} : AxisOrder{1, 0, 2});
    import.set_output(i, cast(import, output, import.input(kData)->type.dtype));
  }
}

}  // namespace

void import_rnn(Import& import) { import_recurrent(import, {.cell = Cell::rnn}, {"Tanh"}); }

void import_gru(Import& import) {
  const bool is_linear = import.attributes.flag("linear_before_reset");
  import_recurrent(import, {.cell = Cell::gru, .linear_before_reset = is_linear},
                   {"Sigmoid", "Tanh"});
}

void import_lstm(Import& import) {
  const bool is_coupled = import.attributes.flag("input_forget");
  import_recurrent(import, {.cell = Cell::lstm, .couples_input_and_forget = is_coupled},
                   {"Sigmoid", "Tanh", "Tanh"});
}

}  // namespace lowbit::nodes
