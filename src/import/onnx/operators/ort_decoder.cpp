// What ONNX Runtime GenAI's builder writes for a decoder's attention.
#include "import/onnx/formula.h"
#include "import/onnx/operators/ort_operators.h"
#include "nodes/attention/attention.h"
#include "nodes/attention/grouped_query_attention.h"

namespace lowbit::onnx {
namespace {

DType read_cache_type(Import& import) {
  Attributes& attributes = import.attributes;
  const auto is_quantized = [&](std::string_view name) {
    return attributes.choice(name, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) != 0;
  };
  const bool quantizes = is_quantized("k_quant_type");
  if (quantizes != is_quantized("v_quant_type")) {
    fail(ErrorCode::unsupported, "the keys and the values must both be quantized, or neither");
  }
  const int64_t bits = attributes.integer("kv_cache_bit_width", 0);
  require(quantizes ? bits == 4 || bits == 8 : bits == 0, "kv_cache_bit_width is ", bits,
          ", but must be 4 or 8 for a quantized cache, and otherwise 0");
  return !quantizes ? import.input(0)->type.dtype : (bits == 4 ? DType::u8 : DType::s8);
}

ops::GroupedQuerySpec read_grouped_query(Import& import) {
  using enum ops::AttentionResult;
  Attributes& attributes = import.attributes;
  ops::GroupedQuerySpec spec{.heads = attributes.get<int64_t>("num_heads"),
                             .key_heads = attributes.get<int64_t>("kv_num_heads"),
                             .softcap = attributes.real("softcap", 0),
                             .is_causal = attributes.flag("causal", true),
                             .window = attributes.integer("local_window_size", -1),
                             .interleaved = attributes.integer("rotary_interleaved", 0) == 1,
                             .cache = read_cache_type(import),
                             .evicts = attributes.integer("sliding_window_cache", 0) == 1};
  if (const float scale = attributes.real("scale", 0); scale != 0) spec.scale = scale;
  const int64_t stage = attributes.integer("qk_output", 0);
  require(stage >= 0 && stage <= 2, "qk_output is ", stage, ", but must be 0 to 2");
  if (stage > 0 && import.wants_output(3)) spec.extra = stage == 1 ? scores : weights;
  return spec;
}

// The cache stays in the type that it is stored in.
void import_group_query_attention(Import& import) {
  using enum ops::GroupedQueryInput::Index;
  constexpr size_t kQueryNorm = 14;
  constexpr size_t kQueryLengths = 16;
  const DType type = import.input(0)->type.dtype;
  check_type(import.input(0), {DType::f32, DType::f16, DType::bf16}, "the queries");
  if (import.optional_input(kQueryNorm) || import.optional_input(kQueryNorm + 1)) {
    fail(ErrorCode::unsupported,
         "q_norm_weight and k_norm_weight, which are for a GPU, are not supported");
  }
  for (const char* name : {"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"}) {
    import.attributes.ignore(name);
  }
  const ops::GroupedQuerySpec spec = read_grouped_query(import);
  std::vector<Value*> inputs(kCount);
  for (size_t i = 0; i < kCount; ++i) {
    Value* input = import.optional_input(i == kNewCounts ? kQueryLengths : i);
    inputs[i] = !input || i == kPastKeys || i == kPastValues ? input : import.widen(input);
  }
  for (const size_t needed : {kLastPlaces, kTotal}) import.input(needed);
  if (import.attributes.integer("do_rotary", 0) == 1) {
    require(inputs[kCosines] != nullptr, "do_rotary needs the cosines and sines");
  } else {
    inputs[kCosines] = inputs[kSines] = inputs[kPositions] = nullptr;
  }
  if (is_float(spec.cache)) inputs[kKeyScales] = inputs[kValueScales] = nullptr;
  if (import.attributes.integer("smooth_softmax", 0) == 1 && !inputs[kSinks]) {
    inputs[kSinks] = import.constant(ops::filled(DType::f32, {spec.heads}, 0));
  }
  const Node& node = import.add_named(grouped_query_attention_op(spec), inputs);
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const bool is_rounded = is_half(type) && (i == 0 || i == 3);
    import.set_output(i, is_rounded ? import.narrow(&node.output(i), type) : &node.output(i));
  }
}

// A single position, rather than a matrix of them, is that of the first token.
Value* token_positions(Import& import) {
  Value* positions = import.input(1);
  check_type(positions, {DType::s64}, "the positions");
  if (!positions->type.shape || positions->type.shape->size() >= 2) return positions;
  const Formula f(import);
  Value* tokens = f.pick(f.size(import.input(0), -2), 0, 0);
  Value* steps = f("Range", {f.scalar(tokens, 0), tokens, f.scalar(tokens, 1)});
  return f.plus(f.reshape(positions, {1, 1}), steps);
}

void import_ort_rotary_embedding(Import& import) {
  Attributes& attributes = import.attributes;
  attributes.ignore("scale");  // ONNX Runtime uses neither.
  attributes.ignore("is_packed_batching");
  const Formula f(import);
  for (const size_t input : {0, 2, 3}) check_type(import.input(input), {DType::f32}, "an input");
  Value* positions = token_positions(import);
  const int64_t rotated = attributes.integer("rotary_embedding_dim", 0);
  import.emit(rotary_op({attributes.integer("num_heads", 0), rotated,
                         attributes.flag("interleaved"), /*infers_heads=*/rotated == 0}),
              {import.input(0), f("Gather", {import.input(2), positions}),
               f("Gather", {import.input(3), positions})});
}

}  // namespace

std::vector<Operator> ort_decoder_operators() {
  return {
      {kMicrosoft, "GroupQueryAttention", import_group_query_attention, Inputs::as_stored},
      {kMicrosoft, "RotaryEmbedding", import_ort_rotary_embedding},
  };
}

}  // namespace lowbit::onnx
