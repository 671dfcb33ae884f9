#include "builder/call.h"

#include <cmath>

#include "tensor/quant_params.h"

namespace lowbit::builder {
namespace {

// Much of what an operator refuses shows only when it is bound to shapes. So if those are known, it
// is bound once for a trial, unless that would pack large weights or compute a result.
void try_binding(const graph::Node& node) {
  constexpr size_t kMostBytes = 4096;
  const std::optional<graph::Values> values = constant_values(node);
  if (!values || node.trait<graph::ControlFlow>()) return;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (const Tensor* value = (*values)[i]) {
      if (value->byte_size() > kMostBytes) return;
    } else if (node.input(i)) {
      if (node.input_type(i).size() == graph::kUnknown) return;
      shapes.push_back(*node.input_type(i).shape);
    }
  }
  if (!shapes.empty()) node.op->prepare(node, *values)(shapes);
}

}  // namespace

Call::Call(State& state, const graph::Origin& origin)
    : Builder(state.innermost().body.graph, origin),
      state_(state),
      scope_(state.innermost()),
      first_new_value_(scope_.body.graph.value_count()) {}

QuantizedTerms Call::with_parameters(Term levels, const QuantParams& params) {
  Shape shape;
  if (params.granularity() == Granularity::per_channel) shape = {std::ssize(params.scales())};
  if (params.granularity() == Granularity::per_block) {
    shape = *levels->type.shape;
    int64_t& length = shape[static_cast<size_t>(params.axis())];
    length = ceil_div(length, params.block_size());
  }
  const auto converted = [&](const void* numbers, DType from, DType to) {
    const Tensor tensor = Tensor::empty(to, shape);
    ops::cast_elements(Tensor::wrap(const_cast<void*>(numbers), from, shape), to,
                       tensor.raw_data());
    return constant(tensor);
  };
  return {levels,
          converted(params.scales().data(), DType::f64, DType::f32),
          converted(params.zero_points().data(), DType::s64, levels->type.dtype),
          {params.axis(), params.block_size()}};
}

QuantizedTerms Call::parts(const Entry& quantized) {
  return with_parameters(state_.term_of(quantized), quantized.constant
                                                        ? quantized.constant->quant_params()
                                                        : ops::params_of(*quantized.encoding));
}

Term Call::dequantized(const QuantizedTerms& parts) {
  return add(nodes::dequantize_op(DType::f32, parts.spread),
             {parts.levels, parts.scales, parts.zero_points});
}

Term Call::dequantized(const Tensor& tensor) {
  return dequantized(with_parameters(constant(tensor.int_repr()), tensor.quant_params()));
}

Term Call::plain(Value value, std::string_view role) {
  const Entry& found = entry(value, role);
  if (!found.is_quantized()) return state_.term_of(found);
  // The passes move a transpose before a constant's DQ node only if that has no other reader.
  if (found.constant) return dequantized(parts(found));
  Term& known = scope_.dequantized[&found];
  if (!known) known = dequantized(parts(found));
  return known;
}

Term Call::real(Value value, std::string_view role) {
  Term term = plain(value, role);
  const graph::TensorType& type = term->type;
  require(type.is_tensor() && !is_sub_byte(type.dtype) && !is_minifloat(type.dtype), role, " is ",
          kind_of(type), type.is_tensor() ? ", which needs a scale or a cast" : ", and no tensor");
  return halves().widen(origin(), term);
}

Term Call::optional_real(Value value, std::string_view role) {
  return value ? real(value, role) : nullptr;
}

Term Call::f32(Value value, std::string_view role) {
  Term term = real(value, role);
  require(term->type.dtype == DType::f32, role, " is ", term->type.dtype,
          ", but must be f32, f16, bf16 or quantized");
  return term;
}

Term Call::indices(Value value, DType type, std::string_view role) {
  Term term = real(value, role);
  nodes::check_index_type(term, role);
  return nodes::cast(*this, term, type);
}

bool Call::are_alike(const std::vector<Value>& values) const {
  const Entry& first = entry(values[0]);
  return std::ranges::all_of(values, [&](Value value) {
    const Entry& other = entry(value);
    return other.type().dtype == first.type().dtype && other.encoding == first.encoding;
  });
}

Terms Call::movable(const std::vector<Value>& values) {
  bool stays_stored = are_alike(values);
  Terms terms;
  for (const Value value : values) {
    const Entry& found = entry(value);
    Term term = terms.emplace_back(state_.term_of(found));
    stays_stored &= term->type.is_tensor() && !is_sub_byte(term->type.dtype) &&
                    !halves().unrounded(term) && found.is_quantized() == found.encoding.has_value();
  }
  for (size_t i = 0; !stays_stored && i < values.size(); ++i) terms[i] = real(values[i]);
  return terms;
}

void Call::check_new_nodes(Term result) {
  for (Terms pending = {result}; !pending.empty();) {
    Term term = pending.back();
    pending.pop_back();
    if (!term || term->id < first_new_value_ || !term->producer) continue;
    const graph::Node& node = *term->producer;
    if (std::exchange(checked_[&node], term)) continue;
    try_binding(node);
    for (size_t i = 0; i < node.input_count(); ++i) pending.push_back(node.input(i));
  }
}

Value Call::record(Term term, std::optional<Encoding> encoding) {
  check_new_nodes(term);
  return state_.add({term, encoding});
}

std::vector<Value> Call::record(const Terms& terms) {
  std::vector<Value> values(terms.size());
  for (size_t i = 0; i < terms.size(); ++i) values[i] = record(terms[i]);
  return values;
}

Term Call::clamped(Term x, const ResultOptions& options) {
  ops::check_bounds({options.min, options.max});
  const auto limit = [&](float bound, float none) -> Term {
    if (bound == none) return nullptr;
    nodes::check_numbers(x, "a clamped value");
    Term term = nodes::scalar_like(*this, x, bound);
    require(term->constant->item() == bound, "the limit ", bound, " is not ", x->type.dtype);
    return term;
  };
  Term min = limit(options.min, -INFINITY);
  Term max = limit(options.max, INFINITY);
  if (!min && !max) return x;
  return add(named(options.min == 0 && !max ? "Relu" : "Clip", nodes::clip_op()), {x, min, max});
}

Value Call::finish(Term result, Value like, const ResultOptions& options) {
  result = clamped(result, options);
  const DType type = options.encoding ? options.encoding->type : entry(like).type().dtype;
  if (nodes::is_half(type) && result->type.dtype == DType::f32) {
    return record(halves().narrow(origin(), result, type));
  }
  if (!options.encoding) return record(result);
  if (is_float(type)) return record(nodes::cast(*this, result, type));
  check_quantized(*options.encoding);
  nodes::check_type(result, {DType::f32}, "a value to quantize");
  const auto [scale, zero_point] = std::pair(options.encoding->scale, options.encoding->zero_point);
  return record(add(nodes::quantize_op(type), {result, nodes::scalar_like(*this, result, scale),
                                               constant(ops::filled(type, {}, zero_point))}),
                options.encoding);
}

Value Call::finish_moved(Term result, const std::vector<Value>& sources) {
  if (!are_alike(sources)) return record(result);
  const std::optional<Encoding> encoding = entry(sources[0]).encoding;
  if (encoding && result->type.dtype == encoding->type) return record(result, encoding);
  return finish(result, sources[0], {.encoding = encoding});
}

void check_quantized(const Encoding& encoding) {
  quantized_range(encoding.type);
  ops::check_encoding(encoding, "the encoding");
}

size_t rank_of(Term x) {
  require(x->type.shape.has_value(), "the rank of an input is not known; reshape it first");
  return x->type.shape->size();
}

void check_size(int64_t size, int64_t expected, std::string_view what) {
  require(size == expected || size == graph::kUnknown || expected == graph::kUnknown, what, " is ",
          size, ", but must be ", expected);
}

}  // namespace lowbit::builder
