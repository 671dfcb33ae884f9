// ONNX Runtime's Attention and MultiHeadAttention, and their variants.
#include <algorithm>
#include <limits>

#include "import/onnx/formula.h"
#include "import/onnx/operators/ort_operators.h"
#include "nodes/attention/attention.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::onnx {
namespace {

size_t known_rank(const Value* value, std::string_view role) {
  if (!value->type.shape) fail(ErrorCode::unsupported, "the rank of ", role, " must be known");
  return value->type.shape->size();
}

// The list has each sequence's end, and may go on with each one's start.
Value* keys_within(Import& import, Value* limits, Value* keys) {
  const Formula f(import);
  limits = cast(import, limits, DType::s64);
  limits = f("Reshape", {limits, f.concat({f.list({-1}), f.size(keys, 0), f.list({1, 1, 1})}, 0)});
  Value* has_starts = f("Sub", {f.size(limits, 0), f.list({1})});
  limits = f("Expand", {limits, f.list({2, 1, 1, 1, 1})});
  Value* places =
      f("Range", {f.scalar(limits, 0), f.pick(f.size(keys, 2), 0, 0), f.scalar(limits, 1)});
  Value* starts = f("Mul", {f.pick(limits, 0, 1), has_starts});
  return f("And",
           {f("Less", {places, f.pick(limits, 0, 0)}), f("GreaterOrEqual", {places, starts})});
}

Value* seen_keys(Import& import, Value* mask, Value* keys) {
  check_index_type(mask, "the mask");
  const size_t rank = known_rank(mask, "the mask");
  if (rank == 1) return keys_within(import, mask, keys);
  if (rank != 2 && rank != 3)
    fail(ErrorCode::unsupported, "a mask of rank ", rank, " is not supported");
  const Formula f(import);
  return f("Unsqueeze",
           {f("Greater", {mask, f.scalar(mask, 0)}), f.list(rank == 2 ? Ints{1, 2} : Ints{1})});
}

// A mask of one column stands for no mask. Comes out as a mask of ones for all the keys.
Value* widen_single_column(Import& import, Value* mask, Value* keys) {
  if (!mask || !mask->type.has_rank(2) || mask->type.dimension(1) > 1) return mask;
  const Formula f(import);
  Value* is_single = f("Equal", {f.size(mask, 1), f.list({1})});
  Value* columns = f("Where", {is_single, f.size(keys, 2), f.list({1})});
  return f("Where", {f("Expand", {is_single, columns}), f.scalar(mask, 1), mask});
}

// A lone query is the newest token, so it comes after all the keys. Returns the first one's place.
Value* query_position(Import& import, const HeadAttention& attention) {
  if (attention.queries->type.dimension(2) > 1) return attention.positions;
  const Formula f(import);
  Value* is_lone = f("Equal", {f.size(attention.queries, 2), f.list({1})});
  return f("Where", {is_lone, f("Sub", {f.size(attention.keys, 2), f.list({1})}),
                     attention.positions ? attention.positions : f.list({0})});
}

void emit_attention(Import& import, HeadAttention attention, Value* mask, Value* bias) {
  Attributes& attributes = import.attributes;
  if (const float scale = attributes.real("scale", 0); scale != 0) attention.spec.scale = scale;
  if (attributes.flag("unidirectional")) {
    attention.spec.look_ahead = 0;
    attention.positions = query_position(import, attention);
  }
  attention.spec.pads_masks = false;
  const float penalty = attributes.real("mask_filter_value", -10000);
  if (bias) attention.masks.push_back(bias);
  if (mask) {
    const auto real = [&](float value) {
      return import.constant(ops::filled(DType::f32, {}, value));
    };
    attention.masks.push_back(Formula(import)(
        "Where", {seen_keys(import, mask, attention.keys), real(0), real(penalty)}));
  }
  import.set_output(0, merge_heads(import, attention.add_to(import)));
  if (!import.wants_output(3)) return;
  attention.spec.result = ops::AttentionResult::scores;
  import.set_output(3, attention.add_to(import));
}

void refuse_flag(Attributes& attributes, std::string_view name) {
  if (attributes.flag(name)) fail(ErrorCode::unsupported, name, " is not supported");
}

// Where the columns of the queries, keys and values begin, and where the last end.
Ints column_bounds(Attributes& attributes, const Value* weights) {
  Ints sizes = attributes.integers("qkv_hidden_sizes");
  const int64_t columns = weights->type.dimension(1);
  if (columns == kUnknown) fail(ErrorCode::unsupported, "the weights' shape must be known");
  if (sizes.empty()) sizes.assign(3, columns / 3);
  Ints bounds = {0};
  for (const int64_t size : sizes) bounds.push_back(checked_add(bounds.back(), size));
  require(
      sizes.size() == 3 && bounds.back() == columns && std::is_sorted(bounds.begin(), bounds.end()),
      "the weights' ", columns, " columns are not those of queries, keys and values: ", sizes);
  return bounds;
}

// Each part takes a slice of the bias, which would not notice a wrong length.
void check_bias(const Value* bias, const Ints& widths) {
  if (!bias || bias->type.size() == kUnknown || known_product(widths) == kUnknown) return;
  int64_t columns = 0;
  for (const int64_t width : widths) columns = checked_add(columns, width);
  require(bias->type.size() == columns, "the bias has shape ", *bias->type.shape,
          ", but the queries, keys and values have ", columns, " columns");
}

// The queries (0), keys (1) or values (2), from whichever input holds them.
Value* unpacked_heads(Import& import, size_t part, int64_t heads, Value* bias) {
  const Formula f(import);
  size_t source = part;
  while (source > 0 && !import.optional_input(source)) --source;
  Value* value = import.input(source);
  const size_t rank = known_rank(value, "an input");
  if (rank == 4 && source == part && part > 0) return value;  // From a cache, with its bias.
  if (rank == 3 && !import.optional_input(1)) {               // Side by side, in equal widths.
    value = f.pick(f.reshape(value, {0, 0, 3, -1}), 2, static_cast<int64_t>(part));
    source = part;
  }
  require(rank == 5 || (rank == 3 && source == part), "input ", source, " has shape ",
          *value->type.shape, ", which does not hold the heads");
  if (rank == 5) {
    value = f.reshape(f.pick(value, 3, static_cast<int64_t>(part - source)), {0, 0, -1});
  }
  if (bias) {
    // The keys are as wide as the queries, and the values take the rest.
    Value* width = f.size(value, 2);
    Value* begin = part == 2 ? f("Neg", {width}) : f("Mul", {width, f.list({part == 1 ? 1 : 0})});
    Value* end = part == 2 ? f.list({std::numeric_limits<int64_t>::max()}) : f.plus(begin, width);
    value = f.plus(value, f("Slice", {bias, begin, end}));
  }
  return split_heads(import, value, heads);
}

// The inputs beside the data (0), the weights (1) and their bias (2).
struct PackedAttention {
  Value* mask;
  Value* past;
  Value* score_bias = nullptr;
};

// Three products instead of one leave the heads in tensors of their own, with nothing to copy.
// `multiply` gets a function that takes one product's columns of a value.
template <typename Multiply>
void emit_packed_attention(Import& import, const PackedAttention& inputs,
                           const Multiply& multiply) {
  refuse_flag(import.attributes, "do_rotary");
  refuse_flag(import.attributes, "past_present_share_buffer");
  import.attributes.ignore("rotary_embedding_dim");
  const Formula f(import);
  const auto heads = import.attributes.get<int64_t>("num_heads");
  const Ints bounds = column_bounds(import.attributes, import.input(1));
  check_bias(import.optional_input(2), {bounds.back()});
  const auto project = [&](size_t part) {
    const auto columns = [&](Value* all) {
      return all ? f.slice(all, -1, bounds[part], bounds[part + 1]) : nullptr;
    };
    return split_heads(import, multiply(columns), heads);
  };
  HeadAttention attention{project(0), project(1), project(2)};
  if (inputs.past) attention.prepend(import, f.pick(inputs.past, 0, 0), f.pick(inputs.past, 0, 1));
  emit_attention(import, attention, widen_single_column(import, inputs.mask, attention.keys),
                 inputs.score_bias);
  if (!import.wants_output(1)) return;
  const auto stacked = [&](Value* value) { return f("Unsqueeze", {value, f.list({0})}); };
  import.set_output(1, f.concat({stacked(attention.keys), stacked(attention.values)}, 0));
}

void import_ort_attention(Import& import) {
  const Formula f(import);
  emit_packed_attention(
      import, {import.optional_input(3), import.optional_input(4), import.optional_input(5)},
      [&](const auto& columns) {
        return f.plus(f("MatMul", {import.input(0), columns(import.input(1))}),
                      columns(import.optional_input(2)));
      });
}

void import_quantized_attention(Import& import) {
  emit_packed_attention(
      import, {import.optional_input(5), import.optional_input(8)}, [&](const auto& columns) {
        const auto parameters = [&](Value* all) {
          if (!all || all->type.size() == 1) return all;
          require(all->type.size() == import.input(1)->type.dimension(1),
                  "the weights need one scale and zero point, or one for each column");
          return columns(all);
        };
        return scaled_product(
            import,
            {import.input(0), import.input(3), import.optional_input(6), columns(import.input(1)),
             parameters(import.input(4)), parameters(import.optional_input(7))},
            columns(import.input(2)));
      });
}

// The inputs beside the queries (0), the keys (1) and the values (2).
struct SeparateAttention {
  Value* bias;
  Value* mask;
  Value* score_bias;
  Value* past_keys;
  Value* past_values;
  Value* past_length;  // If it is given, the past has room for the new tokens.
  Value* beams;
};

// In a beam search, `beams` of [batch, beam, token] tells in which beam's cache each token is.
Value* along_beams(Import& import, Value* cache, Value* beams, Value* past_length) {
  const Formula f(import);
  const auto upto = [&](Value* value, int64_t axis) {
    return f("Slice", {value, f.list({0}), past_length, f.list({axis})});
  };
  cache = upto(cache, 2);
  Value* shape = f("Shape", {cache});
  Value* searches = f.concat({f.slice(f("Shape", {beams}), 0, 0, 2), f.slice(shape, 0, 1, 4)}, 0);
  const auto reshaped = [&](Value* value, Value* sizes) {
    return f("Reshape", {value, sizes}, {{"allowzero", int64_t{1}}});
  };
  Value* sources = f("Expand", {f("Unsqueeze", {upto(beams, 2), f.list({2, 4})}), searches});
  return reshaped(f("GatherElements", {reshaped(cache, searches), sources}, {{"axis", int64_t{1}}}),
                  shape);
}

// Writes the new keys and values into the room after the past ones.
void share_cache(Import& import, const SeparateAttention& inputs, HeadAttention& attention) {
  require(inputs.past_keys && inputs.past_values, "a shared cache needs past keys and values");
  const Formula f(import);
  Value* length = f.reshape(cast(import, inputs.past_length, DType::s64), {1});
  Value* starts = f("Expand", {length, f.size(attention.queries, 0)});
  const auto updated = [&](Value* past, Value* added) {
    return import.add(cache_update_op(2, /*is_circular=*/false), {past, added, starts});
  };
  import.set_output(1, updated(inputs.past_keys, attention.keys));
  import.set_output(2, updated(inputs.past_values, attention.values));
  const auto in_use = [&](Value* past) {
    return inputs.beams ? along_beams(import, past, inputs.beams, length)
                        : f("Slice", {past, f.list({0}), length, f.list({2})});
  };
  attention.prepend(import, in_use(inputs.past_keys), in_use(inputs.past_values));
}

void emit_separate_attention(Import& import, const SeparateAttention& inputs) {
  const auto heads = import.attributes.get<int64_t>("num_heads");
  const auto part = [&](size_t index) { return unpacked_heads(import, index, heads, inputs.bias); };
  HeadAttention attention{part(0), part(1), part(2)};
  const auto width = [](const Value* value) {
    return known_product(Ints{value->type.dimension(1), value->type.dimension(3)});
  };
  check_bias(inputs.bias,
             {width(attention.queries), width(attention.keys), width(attention.values)});
  if (inputs.past_length && (inputs.past_keys || inputs.past_values)) {
    share_cache(import, inputs, attention);
  } else {
    attention.prepend(import, inputs.past_keys, inputs.past_values);
    import.set_output(1, attention.keys);
    import.set_output(2, attention.values);
  }
  emit_attention(import, attention, inputs.mask, inputs.score_bias);
}

void import_multi_head_attention(Import& import) {
  const auto input = [&](size_t index) { return import.optional_input(index); };
  emit_separate_attention(import,
                          {input(3), input(4), input(5), input(6), input(7), input(8), input(9)});
}

void import_decoder_masked_attention(Import& import) {
  import.attributes.ignore("output_qk");
  const auto input = [&](size_t index) { return import.optional_input(index); };
  const bool is_shared = import.attributes.flag("past_present_share_buffer");
  require(!is_shared || !input(5) || input(7), "a shared cache needs past_sequence_length");
  Value* past_length = input(7);
  input(8);  // The number of beams, which their table also has.
  emit_separate_attention(import, {input(10), input(3), input(4), input(5), input(6),
                                   is_shared ? past_length : nullptr, input(9)});
}

}  // namespace

std::vector<Operator> ort_attention_operators() {
  return {
      {kMicrosoft, "Attention", import_ort_attention},
      {kMicrosoft, "DecoderMaskedMultiHeadAttention", import_decoder_masked_attention},
      {kMicrosoft, "MultiHeadAttention", import_multi_head_attention},
      {kMicrosoft, "QAttention", import_quantized_attention},
  };
}

}  // namespace lowbit::onnx
