// Attention, and the operators that transformers use beside it.
#include "nodes/attention/attention.h"
#include "import/onnx/formula.h"
#include "import/onnx/operators/operators.h"

namespace lowbit::onnx {
namespace {

int64_t window_size(Attributes& attributes, std::string_view name) {
  const int64_t size = attributes.integer(name, -1);
  require(size >= -1, name, " is ", size, ", but must be -1 or more");
  return size;
}

ops::AttentionSpec read_attention(Attributes& attributes) {
  attributes.ignore("softmax_precision");  // It is never less than f32.
  ops::AttentionSpec spec{.scale = attributes.find<float>("scale"),
                          .softcap = attributes.real("softcap", 0),
                          .look_back = window_size(attributes, "left_window_size"),
                          .look_ahead = window_size(attributes, "right_window_size"),
                          .zero_rows = ops::ZeroRows::masked};
  if (attributes.flag("is_causal")) spec.look_ahead = 0;
  return spec;
}

// The scores as they are after the product (0), the soft cap (1), the masks (2) or the softmax (3).
Value* scores_at(Import& import, HeadAttention attention, int64_t stage) {
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode is ", stage, ", but must be 0 to 3");
  if (stage < 2) {
    attention = {
        attention.queries,
        attention.keys,
        attention.values,
        {},
        nullptr,
        nullptr,
        {.scale = attention.spec.scale, .softcap = stage == 1 ? attention.spec.softcap : 0}};
  }
  attention.spec.result = stage == 3 ? ops::AttentionResult::weights : ops::AttentionResult::scores;
  return attention.add_to(import);
}

void import_attention(Import& import) {
  const int64_t query_heads = import.attributes.integer("q_num_heads", 0);
  const int64_t key_heads = import.attributes.integer("kv_num_heads", 0);
  const TensorType& type = import.input(0)->type;
  const bool is_merged = type.shape ? type.has_rank(3) : query_heads != 0;
  const auto heads = [&](size_t input, int64_t count) {
    return is_merged ? split_heads(import, import.input(input), count) : import.input(input);
  };
  HeadAttention attention{heads(0, query_heads), heads(1, key_heads), heads(2, key_heads)};
  attention.spec = read_attention(import.attributes);
  if (Value* mask = import.optional_input(3)) attention.masks = {mask};
  attention.prepend(import, import.optional_input(4), import.optional_input(5));
  if (Value* counts = import.optional_input(6)) {
    require(!attention.positions, "nonpad_kv_seqlen cannot be given with past keys");
    check_type(counts, {DType::s64}, "nonpad_kv_seqlen");
    const Formula f(import);
    attention.key_counts = counts;
    attention.positions = f("Sub", {counts, f.size(attention.queries, 2)});
  }
  Value* result = attention.add_to(import);
  import.set_output(0, is_merged ? merge_heads(import, result) : result);
  import.set_output(1, attention.keys);
  import.set_output(2, attention.values, /*typed_like=*/2);
  const int64_t stage = import.attributes.integer("qk_matmul_output_mode", 0);
  if (import.wants_output(3)) import.set_output(3, scores_at(import, attention, stage));
}

void import_rotary_embedding(Import& import) {
  Value* positions = import.optional_input(3);
  std::vector<Value*> inputs;
  for (size_t i = 0; i < 3; ++i) {
    Value* input = import.input(i);
    check_type(input, {DType::f32, DType::f16}, "an input");
    if (i > 0 && positions) input = Formula(import)("Gather", {input, positions});
    inputs.push_back(input);
  }
  Attributes& attributes = import.attributes;
  import.emit(
      rotary_op({attributes.integer("num_heads", 0), attributes.integer("rotary_embedding_dim", 0),
                 attributes.flag("interleaved")}),
      inputs);
}

ops::LinearAttentionSpec read_linear_attention(Attributes& attributes) {
  attributes.ignore("chunk_size");
  const auto queries = attributes.get<int64_t>("q_num_heads");
  const auto keys = attributes.get<int64_t>("kv_num_heads");
  const int64_t values = attributes.integer("v_num_heads", 0);
  require(queries > 0 && keys > 0 && values >= 0 && queries % keys == 0 && values % keys == 0 &&
              (values == 0 || queries == keys),
          "the numbers of heads do not fit: ", queries, " for queries, ", keys, " for keys and ",
          values, " for values");
  const std::string rule = attributes.find<std::string>("update_rule").value_or("gated_delta");
  const bool has_decay = rule == "gated" || rule == "gated_delta";
  const bool has_rate = rule == "delta" || rule == "gated_delta";
  require(has_decay || has_rate || rule == "linear", "the update rule \"", rule, "\" is unknown");
  return {queries,   keys,    values == 0 ? keys : values, attributes.real("scale", 0), false,
          has_decay, has_rate};
}

void import_linear_attention(Import& import) {
  ops::LinearAttentionSpec spec = read_linear_attention(import.attributes);
  Value* past = import.optional_input(3);
  spec.has_past = past != nullptr;
  spec.keeps_states = import.wants_output(2);
  const auto real = [&](size_t input) {
    check_type(import.input(input), {DType::f32, DType::f16}, "an input");
    return import.input(input);
  };
  std::vector<Value*> inputs = {real(0), real(1), real(2)};
  if (spec.has_past) inputs.push_back(real(3));
  if (spec.has_decay) inputs.push_back(Formula(import)("Exp", {real(4)}));
  if (spec.has_rate) inputs.push_back(real(5));
  const Node& node = import.add_node(linear_attention_op(spec), inputs);
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    import.set_output(i, &node.output(i), /*typed_like=*/i > 0 && past ? 3 : 0);
  }
}

}  // namespace

std::vector<Operator> attention_operators() {
  return {
      {"", "Attention", import_attention, Inputs::mixed},
      {"", "LinearAttention", import_linear_attention, Inputs::mixed},
      {"", "RotaryEmbedding", import_rotary_embedding, Inputs::mixed},
  };
}

}  // namespace lowbit::onnx
