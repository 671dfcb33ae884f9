// From the name of a builder's method and Python's options to the call in C++.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/error.h"
#include "builder_call.h"
#include "operands.h"

namespace lowbit::python {
namespace {

using Values = std::vector<Value>;
using Call = const BuilderCall&;

// Each has the order of its enumeration.
constexpr std::string_view kUnaryNames =
    "abs negate sign round floor ceil reciprocal square sqrt reciprocal_sqrt cube_root exp log erf "
    "sin cos tanh sigmoid silu gelu gelu_tanh hard_sigmoid hard_swish relu leaky_relu elu softplus "
    "mish bitwise_not";
constexpr std::string_view kBinaryNames =
    "add subtract multiply divide minimum maximum power squared_difference prelu remainder "
    "copy_sign atan2 bitwise_and bitwise_or bitwise_xor shift_left shift_right equal less "
    "less_or_equal greater greater_or_equal";

float real_option(Call c, const char* name) { return static_cast<float>(c.number(name)); }

Encoding encoding_option(Call c) {
  return to_encoding(nb::cast<nb::tuple>(c.option("encoding")), "the encoding");
}

ResultOptions result_options(Call c) {
  ResultOptions result = {real_option(c, "min"), real_option(c, "max")};
  if (!c.option("encoding").is_none()) result.encoding = encoding_option(c);
  return result;
}

WindowOptions window_options(Call c) {
  return {c.integers("strides"), c.integers("dilations"), c.integers("padding"),
          c.flag("same_padding")};
}

PoolOptions pool_options(Call c) {
  return {window_options(c), c.flag("ceil_mode"), c.flag("counts_padding"), result_options(c)};
}

NormOptions norm_options(Call c) { return {c[2], real_option(c, "epsilon")}; }
RankingOptions ranking_options(Call c) { return {c.integer("axis"), c.flag("smallest")}; }
DType type_option(Call c) { return dtype_from_numpy(c.option("dtype"), "the value"); }

ValueInfo declared_value(Call c) {
  const Encoding encoding = encoding_option(c);
  ValueInfo info = {.name = c.string("name"),
                    .type = encoding.type,
                    .is_sequence = c.flag("sequence"),
                    .is_optional = c.flag("optional")};
  if (c.flag("quantized")) info.quantization = encoding;
  if (c.option("shape").is_none()) return info;
  info.shape.emplace();
  for (const nb::handle axis : c.option("shape")) {
    const bool is_named = nb::isinstance<nb::str>(axis);
    info.shape->push_back(is_named ? Dimension{-1, nb::cast<std::string>(axis)}
                                   : Dimension{nb::cast<int64_t>(axis)});
  }
  return info;
}

GraphBody body_option(Call c, const char* name) {
  return [function = c.option(name)](const Values& parameters) {
    nb::list ids;
    for (const Value parameter : parameters) ids.append(parameter.id);
    Values results;
    for (const nb::handle id : function(ids)) results.push_back({nb::cast<uint64_t>(id)});
    return results;
  };
}

// Python gives a dict for a type, and lists whose items are all of one class.
OnnxAttribute to_attribute(nb::handle value) {
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::isinstance<nb::dict>(value)) return declared_value({{}, nb::cast<nb::dict>(value)});
  if (!nb::isinstance<nb::list>(value)) return to_input(value, "an attribute");
  if (nb::len(value) == 0 || nb::isinstance<nb::int_>(value[0])) return nb::cast<Shape>(value);
  if (nb::isinstance<nb::str>(value[0])) return nb::cast<std::vector<std::string>>(value);
  const auto numbers = nb::cast<std::vector<double>>(value);
  return std::vector<float>(numbers.begin(), numbers.end());
}

Values add_onnx(GraphBuilder& g, Call c) {
  OnnxAttributes attributes;
  for (const auto [name, value] : nb::cast<nb::dict>(c.option("attributes"))) {
    attributes.emplace(nb::cast<std::string>(name), to_attribute(value));
  }
  return g.onnx(
      c.string("op"), c.operands(), attributes,
      {static_cast<size_t>(c.integer("outputs")), c.string("domain"), c.integer("opset")});
}

Value add_resize(GraphBuilder& g, Call c) {
  const auto scales = nb::cast<std::vector<double>>(c.option("scales"));
  return g.resize(c[0],
                  {c.integers("sizes"), std::vector<float>(scales.begin(), scales.end()),
                   c.choice<Interpolation>("interpolation", "linear nearest cubic"),
                   c.choice<Coordinates>("coordinates", "half_pixel align_corners asymmetric"),
                   c.flag("antialias"), result_options(c)});
}

Value add_bags(GraphBuilder& g, Call c) {
  BagOptions options = {c[2], c[3], c.choice<Reduce>("mode", "sum mean min max"),
                        static_cast<int>(c.integer("bits")), c.flag("include_last_offset")};
  if (!c.option("padding_index").is_none()) options.padding_index = c.integer("padding_index");
  return g.embedding_bag(c[0], c[1], options);
}

Values add_recurrent(GraphBuilder& g, Call c) {
  const Recurrence layer =
      g.recurrent(c.choice<RecurrentCell>("cell", "lstm gru rnn_tanh rnn_relu"), c[0], c[1], c[2],
                  {c[3], c[4], c[5], c[6], c[7], c.flag("batch_first"), c.flag("reverse"),
                   c.flag("quantize_input")});
  return {layer.sequence, layer.hidden, layer.cell};
}

// Each of these gives an empty handle for a method that is not its own.

Value value_method(GraphBuilder& g, std::string_view name, Call c) {
  if (name == "input") return g.input(declared_value(c));
  // Python has made the copy, if there is to be one.
  if (name == "constant") {
    return g.constant(to_input(c.option("tensor"), "the constant"), Ownership::borrow);
  }
  if (name == "scalar") return g.scalar(c.number("value"), type_option(c));
  if (name == "named") return g.named(c[0], c.string("name"));
  if (name == "quantize") return g.quantize(c[0], encoding_option(c));
  if (name == "dequantize") return g.dequantize(c[0]);
  if (name == "with_encoding") return g.with_encoding(c[0], encoding_option(c));
  if (name == "int_repr") return g.int_repr(c[0]);
  if (name == "cast") return g.cast(c[0], type_option(c));
  if (name == "unary") {
    return g.unary(c.choice<UnaryOp>("function", kUnaryNames), c[0],
                   {c.optional_number("alpha"), result_options(c)});
  }
  if (name == "binary") {
    return g.binary(c.choice<BinaryOp>("function", kBinaryNames), c[0], c[1], result_options(c));
  }
  if (name == "clamp") return g.clamp(c[0], result_options(c));
  if (name == "where") return g.where(c[0], c[1], c[2]);
  return {};
}

Value layer_method(GraphBuilder& g, std::string_view name, Call c) {
  if (name == "matmul") {
    return g.matmul(c[0], c[1],
                    {c[2], c.flag("transposed"), c.flag("quantize_input"), result_options(c)});
  }
  if (name == "einsum") return g.einsum(c.string("equation"), c.operands());
  if (name == "convolution") {
    return g.convolution(
        c[0], c[1],
        {c[2], c.integer("groups"), window_options(c),
         c.choice<WeightLayout>("layout", "krsc kcrs gkrsc grsck"), result_options(c)});
  }
  if (name == "transposed_convolution") {
    return g.transposed_convolution(
        c[0], c[1],
        {c[2], c.integer("groups"), window_options(c), c.integers("output_padding"),
         c.flag("inputs_first"), result_options(c)});
  }
  if (name == "max_pool") return g.max_pool(c[0], c.integers("kernel"), pool_options(c));
  if (name == "average_pool") return g.average_pool(c[0], c.integers("kernel"), pool_options(c));
  if (name == "max_pool_indices")
    return g.max_pool_indices(c[0], c.integers("kernel"), pool_options(c));
  if (name == "max_unpool")
    return g.max_unpool(c[0], c[1], c.integers("kernel"), window_options(c));
  if (name == "embedding_bag") return add_bags(g, c);
  if (name == "resize") return add_resize(g, c);
  if (name == "reduce") {
    return g.reduce(c.choice<Reduce>("function", "sum mean min max"), c[0],
                    {c.integers("axes"), c.flag("keep_dims"), result_options(c)});
  }
  if (name == "arg_max") return g.arg_max(c[0], ranking_options(c));
  if (name == "softmax")
    return g.softmax(c[0], {c.integer("axis"), c.flag("log"), result_options(c)});
  if (name == "layer_norm") return g.layer_norm(c[0], c[1], norm_options(c));
  if (name == "rms_norm") return g.rms_norm(c[0], c[1], norm_options(c));
  if (name == "group_norm") return g.group_norm(c[0], c.integer("groups"), c[1], norm_options(c));
  if (name == "batch_norm") return g.batch_norm(c[0], c[3], c[4], c[1], norm_options(c));
  if (name == "attention") {
    return g.attention(
        c[0], c[1], c[2],
        {c[3], c.integer("heads"), c.integer("key_heads"), c.flag("causal"), c.integer("window"),
         c.optional_number("scale"), real_option(c, "softcap")});
  }
  if (name == "rotary") {
    return g.rotary(c[0], c[1], c[2],
                    {c.integer("heads"), c.integer("rotated"), c.flag("interleaved")});
  }
  return {};
}

Value moving_method(GraphBuilder& g, std::string_view name, Call c) {
  if (name == "reshape") return g.reshape(c[0], c.integers("shape"));
  if (name == "flatten") return g.flatten(c[0], c.integer("first"), c.integer("last"));
  if (name == "unflatten") return g.unflatten(c[0], c.integer("axis"), c.integers("sizes"));
  if (name == "squeeze") return g.squeeze(c[0], c.integers("axes"));
  if (name == "unsqueeze") return g.unsqueeze(c[0], c.integers("axes"));
  if (name == "transpose") return g.transpose(c[0], c.integers("order"));
  if (name == "broadcast") return g.broadcast(c[0], c.integers("shape"));
  if (name == "depth_to_space") return g.depth_to_space(c[0], c.integer("block"));
  if (name == "space_to_depth") return g.space_to_depth(c[0], c.integer("block"));
  if (name == "concat") return g.concat(c.operands(), c.integer("axis"));
  if (name == "slice") {
    return g.slice(c[0], c.integer("axis"), c.integer("start"), c.integer("stop"),
                   c.integer("step"));
  }
  if (name == "update_slice") return g.update_slice(c[0], c[1], c[2]);
  if (name == "pad") {
    return g.pad(c[0], c.integers("padding"),
                 {c.choice<Border>("border", "constant reflect edge wrap"), c.number("value")});
  }
  if (name == "gather") return g.gather(c[0], c[1], c.integer("axis"));
  return {};
}

Values list_method(GraphBuilder& g, std::string_view name, Call c) {
  if (name == "split") return g.split(c[0], c.integer("axis"), c.integers("sizes"));
  if (name == "top_k") {
    const auto [values, indices] = g.top_k(c[0], c.integer("k"), ranking_options(c));
    return {values, indices};
  }
  if (name == "detections") {
    return g.detections(
        c[0], c[1],
        {c.integer("classes"), c.integer("most_boxes"), c.integer("classes_per_box"),
         c.integer("boxes_per_class"), real_option(c, "least_score"), real_option(c, "overlap")});
  }
  if (name == "recurrent") return add_recurrent(g, c);
  if (name == "onnx") return add_onnx(g, c);
  if (name == "if_else")
    return g.if_else(c[0], body_option(c, "then_branch"), body_option(c, "else_branch"));
  if (name == "loop") return g.loop(c[0], c[1], c.operands(2), body_option(c, "body"));
  if (name == "scan") {
    const auto carried = static_cast<size_t>(c.integer("carried"));
    return g.scan(c.operands(0, carried), c.operands(carried), body_option(c, "body"));
  }
  if (name == "map_sequences") return g.map_sequences(c.operands(), body_option(c, "body"));
  if (name != "output") {
    fail(ErrorCode::unsupported, "the builder has no method \"", name, "\"; upgrade lowbit");
  }
  g.output(c.string("name"), c[0]);
  return {};
}

}  // namespace

std::vector<Value> call_builder(GraphBuilder& g, std::string_view method, const BuilderCall& call) {
  for (const auto family : {value_method, layer_method, moving_method}) {
    if (const Value result = family(g, method, call)) return {result};
  }
  return list_method(g, method, call);
}

}  // namespace lowbit::python
