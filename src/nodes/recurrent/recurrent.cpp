#include "nodes/recurrent/recurrent.h"

#include <algorithm>

#include "nodes/shaping.h"
#include "ops/recurrent/recurrent.h"

namespace lowbit::nodes {
namespace {

using enum RecurrentInput::Index;
using ops::Cell;

class Recurrent final : public Op {
 public:
  Recurrent(ops::RecurrentOptions options, RecurrentLayout layout)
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
    const bool is_weights = (input > kData && input < kLengths) || input >= kPeepholes;
    return is_weights ? Need::value : Need::data;
  }

  bool takes_half_weights(const Node& /*node*/, size_t input) const override {
    return input == kInputWeights || input == kStateWeights;
  }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    check_weights(values);
    std::vector<ops::RecurrentDirection> directions;
    const int64_t functions = std::ssize(layout_.activations) / layout_.directions();
    for (int64_t index = 0; index < layout_.directions(); ++index) {
      const auto part = [&](size_t input) {
        return values[input] ? std::optional((*values[input])[index]) : std::nullopt;
      };
      const auto matrix = [&](size_t input) {
        if (layout_.weight_params.empty()) return *part(input);
        return part(input)->with_quant_params(layout_.weight_params[input - kInputWeights]);
      };
      const auto first = layout_.activations.begin() + index * functions;
      directions.push_back({index == 1 || layout_.direction == Direction::reverse,
                            matrix(kInputWeights), matrix(kStateWeights), part(kBias),
                            part(kPeepholes), std::vector(first, first + functions),
                            scales_of(part(kInputScales), part(kInputZeroPoints)),
                            scales_of(part(kStateScales), part(kStateZeroPoints))});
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

  static ops::RecurrentScales scales_of(const std::optional<Tensor>& scales,
                                        const std::optional<Tensor>& zero_points) {
    if (!scales || !zero_points) return {};
    return {ops::elements_as<float>(*scales), ops::elements_as<int32_t>(*zero_points)};
  }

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
    for (size_t input = kInputScales; input <= kStateZeroPoints; ++input) {
      const bool is_list = values[input] && values[input]->rank() > 1;
      check(input, "a scale or zero point of the weights", is_list ? Shape{gates} : Shape{});
    }
  }

  ops::RecurrentOptions options_;
  RecurrentLayout layout_;
};

}  // namespace

NewOp recurrent_op(const ops::RecurrentOptions& options, RecurrentLayout layout) {
  return make_op<Recurrent>(options, std::move(layout));
}

}  // namespace lowbit::nodes
