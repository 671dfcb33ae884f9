// A graph's inputs, constants and outputs, and changing the types of values.
#include "base/entry_point.h"
#include "base/float_mode.h"
#include "builder/call.h"

namespace lowbit {
namespace {

using builder::Call;
using builder::Entry;

void check_new_name(const std::string& name, const std::vector<ValueInfo>& others) {
  require(!name.empty(), "the name is empty");
  require(std::ranges::count(others, name, &ValueInfo::name) == 0, "the name is given twice");
}

Entry constant_entry(const Tensor& tensor) {
  Entry entry = {.constant = tensor};
  if (tensor.is_quantized() && tensor.quant_params().granularity() == Granularity::per_tensor) {
    const QuantParams& params = tensor.quant_params();
    entry.encoding = {tensor.dtype(), static_cast<float>(params.scale()),
                      static_cast<int32_t>(params.zero_point())};
  }
  return entry;
}

// A caller's true may be any byte but 0, while operators rely on its being 1.
Tensor plain_booleans(const Tensor& given) {
  const Tensor bytes = given.contiguous();
  Tensor truths = Tensor::empty(DType::boolean, given.shape());
  ops::Converter(DType::u8, DType::boolean)(bytes.raw_data(), truths.raw_data(), bytes.byte_size());
  return truths;
}

}  // namespace

GraphBuilder::GraphBuilder() : state_(std::make_unique<builder::State>()) {}
GraphBuilder::GraphBuilder(GraphBuilder&&) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&&) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

Value GraphBuilder::input(const ValueInfo& info) {
  return entry_point(text("input \"", info.name, "\""), [&] {
    graph::Graph& graph = state_->outermost_graph();
    check_new_name(info.name, state_->inputs);
    ValueInfo declared = info;
    if (info.quantization) {
      require(info.quantization->type == info.type && !info.is_sequence && !info.is_optional,
              "its encoding is for a tensor of ", info.quantization->type, ", which it is not");
      if (is_float(info.type)) declared.quantization.reset();
      if (declared.quantization) builder::check_quantized(*declared.quantization);
    }
    const std::optional<Encoding> encoding = declared.quantization;
    state_->inputs.reserve(state_->inputs.size() + 1);  // The graph's list must not get ahead.
    builder::Term term = graph.add_input(graph::type_of(declared));
    state_->inputs.push_back(std::move(declared));
    return state_->add({term, encoding});
  });
}

Value GraphBuilder::constant(const Tensor& tensor, Ownership ownership) {
  const DefaultFloatMode mode;
  return entry_point("constant", [&] {
    require(!tensor.is_sequence() && !tensor.is_none(), "it must be a tensor");
    if (tensor.dtype() == DType::boolean) return state_->add({.constant = plain_booleans(tensor)});
    return state_->add(constant_entry(ownership == Ownership::borrow ? tensor : tensor.clone()));
  });
}

Value GraphBuilder::scalar(double value, DType type) {
  const DefaultFloatMode mode;
  return entry_point("scalar", [&] {
    const Tensor tensor = ops::filled(type, {}, value);
    require(is_float(type) || is_minifloat(type) || tensor.item() == value, value, " is not ",
            type);
    return state_->add({.constant = tensor});
  });
}

void GraphBuilder::output(const std::string& name, Value value) {
  entry_point(text("output \"", name, "\""), [&] {
    graph::Graph& graph = state_->outermost_graph();
    check_new_name(name, state_->outputs);
    ValueInfo declared = info(value);
    declared.name = name;
    state_->outputs.reserve(state_->outputs.size() + 1);
    graph.add_output(state_->term_of(state_->entry(value, "the value")));
    state_->outputs.push_back(std::move(declared));
  });
}

ValueInfo GraphBuilder::info(Value value) const {
  const Entry& entry = state_->entry(value, "the value");
  const graph::TensorType type = entry.type();
  ValueInfo info = {"", type.dtype, {}, entry.encoding, type.is_sequence, type.is_optional};
  if (!type.shape) return info;
  info.shape.emplace(type.shape->size());
  for (size_t i = 0; i < type.shape->size(); ++i) (*info.shape)[i].size = (*type.shape)[i];
  return info;
}

Value GraphBuilder::named(Value value, const std::string& name) {
  builder::Term result = state_->entry(value, "the value to name").term;
  require(result && result->producer && !name.empty(), "cannot give the name \"", name,
          "\": it needs a name that is not empty, and the result of an operator");
  // The nodes of one call have one name.
  const std::string old = result->producer->origin.name;
  for (builder::Terms pending = {result}; !pending.empty() && old != name;) {
    graph::Node* node = pending.back() ? pending.back()->producer : nullptr;
    pending.pop_back();
    if (!node || node->origin.name != old) continue;
    node->origin.name = name;
    for (size_t i = 0; i < node->input_count(); ++i) pending.push_back(node->input(i));
  }
  return value;
}

Value GraphBuilder::quantize(Value x, const Encoding& encoding) {
  return state_->call("QuantizeLinear", [&](Call& g) {
    builder::check_quantized(encoding);
    return g.finish(g.f32(x), x, {.encoding = encoding});
  });
}

Value GraphBuilder::dequantize(Value x) {
  return state_->call("DequantizeLinear", [&](Call& g) {
    require(g.entry(x).is_quantized(), "the input is not quantized");
    return g.record(g.plain(x));
  });
}

Value GraphBuilder::with_encoding(Value integers, const Encoding& encoding) {
  return state_->call("WithEncoding", [&](Call& g) {
    builder::check_quantized(encoding);
    const Entry& entry = g.entry(integers);
    require(entry.type().is_tensor() && entry.type().dtype == encoding.type, "the input is ",
            kind_of(entry.type()), ", but the encoding is for ", encoding.type);
    if (!entry.constant) return g.record(state_->term_of(entry), encoding);
    return state_->add(constant_entry(entry.constant->with_quant_params(ops::params_of(encoding))));
  });
}

Value GraphBuilder::int_repr(Value x) {
  return state_->call("IntRepr", [&](Call& g) {
    const Entry& entry = g.entry(x);
    require(entry.is_quantized(), "the input is not quantized");
    if (!entry.constant) return g.record(state_->term_of(entry));
    return state_->add({.constant = entry.constant->int_repr()});
  });
}

Value GraphBuilder::cast(Value x, DType type) {
  return state_->call("Cast", [&](Call& g) {
    builder::Term input = g.plain(x);
    require(input->type.is_tensor(), "the input is ", kind_of(input->type), ", and no tensor");
    if (input->type.dtype == type) return g.record(input);
    return g.record(nodes::cast(g, g.halves().widen(g.origin(), input), type));
  });
}

}  // namespace lowbit
