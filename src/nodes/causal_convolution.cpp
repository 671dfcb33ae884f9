// CausalConvWithState, as a depthwise Conv over the past samples followed by the new ones.
#include "nodes/cast.h"
#include "nodes/formula.h"
#include "nodes/shaping.h"

namespace lowbit::nodes {

void import_causal_conv_with_state(Import& import) {
  Value* input = import.input(0);
  Value* weights = import.input(1);
  Value* bias = import.optional_input(2);
  Value* past = import.optional_input(3);
  check_type(input, {DType::f32, DType::f16}, "the input");
  check_same_type(input, weights, "the weights");
  check_same_type(input, bias, "the bias");
  check_same_type(input, past, "the past state");
  if (weights->type.size() == kUnknown) {
    fail(ErrorCode::unsupported, "the shape of the weights must be known at load");
  }
  const int64_t taps = weights->type.dimension(2);
  require(weights->type.has_rank(3) && weights->type.dimension(1) == 1 && taps > 0,
          "the weights have shape ", *weights->type.shape, ", but must be [channels, 1, taps]");
  const int64_t dilation = import.attributes.integer("dilation", 1);
  require(dilation > 0, "the dilation is ", dilation, ", but must be positive");
  const int64_t history = checked_mul(taps - 1, dilation);

  const Formula f(import);
  // A split into one part checks the state's length.
  Value* samples =
      past ? f.concat({f("Split", {past, f.list({history})}, {{"axis", int64_t{2}}}), input}, 2)
           : f("Pad", {input, f.list({0, 0, history, 0, 0, 0})});
  import.set_output(1, f.slice(samples, 2, -history, history == 0 ? 0 : INT64_MAX));

  // One surplus output lets the window fit even if there are no new samples.
  const auto wide = [&](Value* value) { return value ? cast(import, value, DType::f32) : value; };
  Value* sums = f(
      "Conv", {wide(samples), wide(weights), wide(bias)},
      {{"group", weights->type.dimension(0)}, {"dilations", Ints{dilation}}, {"pads", Ints{0, 1}}});
  if (read_choice(import.attributes, "activation", {"none", "silu", "swish"}) != 0) {
    sums = f("Swish", {sums});
  }
  import.set_output(0, cast(import, f.slice(sums, 2, 0, -1), input->type.dtype));
}

}  // namespace lowbit::nodes
