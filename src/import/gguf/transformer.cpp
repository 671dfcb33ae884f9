#include "import/gguf/transformer.h"

#include <cmath>

#include "import/gguf/rotary_scaling.h"
#include "nodes/attention/attention.h"
#include "nodes/attention/cached_attention.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/embedding/embedding.h"
#include "nodes/matmul/gguf_matmul.h"
#include "nodes/matmul/matmul.h"
#include "nodes/reduce/reduce.h"

namespace lowbit::gguf {
namespace {

using graph::Builder;
using ops::BinaryFunction;

constexpr size_t kLargestHead = 4096;

size_t head_size_of(const Metadata& config, size_t width) {
  const size_t heads = config.count_for(0, "attention.head_count");
  require(heads > 0, "there are no attention heads");
  const size_t size = config.count("attention.key_length", width / heads);
  require(size > 0 && size <= kLargestHead, "a head has ", size, " channels, but must have 1 to ",
          kLargestHead);
  if (config.count("attention.value_length", size) != size) {
    fail(ErrorCode::unsupported, "keys and values of different sizes are not supported");
  }
  return size;
}

}  // namespace

Transformer::Transformer(const Metadata& config, Weights& weights)
    : config_(config),
      weights_(weights),
      decoder_{.context_length = config.count("context_length")},
      inputs_(decoder_.graph),
      width_(config.count("embedding_length")),
      layer_count_(config.count("block_count")),
      head_size_(head_size_of(config, width_)),
      rotated_pairs_(config.count("rope.dimension_count", head_size_) / 2),
      epsilon_(static_cast<float>(config.number("attention.layer_norm_rms_epsilon"))) {
  require(layer_count_ > 0 && decoder_.context_length > 0, "the model has ", layer_count_,
          " layers and a context of ", decoder_.context_length);
  require(rotated_pairs_ > 0 && 2 * rotated_pairs_ <= head_size_, "cannot rotate ", rotated_pairs_,
          " pairs of a head's ", head_size_, " channels");
  require(epsilon_ >= 0, "the epsilon is ", epsilon_, ", but must not be negative");
}

bool Transformer::next_layer() {
  layer_ = layer_ ? *layer_ + 1 : 0;
  if (layer_ == layer_count_) layer_.reset();
  return layer_.has_value();
}

size_t Transformer::window(size_t period) const {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const size_t pattern = config_.count_for(layer(), kPattern, period);
  const bool slides =
      config_.is_list(kPattern) ? pattern != 0 : pattern == 0 || (layer() + 1) % pattern != 0;
  return slides ? config_.count("attention.sliding_window", 0) : 0;
}

std::string Transformer::full_name(std::string_view name) const {
  return layer_ ? text("blk.", *layer_, ".", name) : std::string(name);
}

Builder Transformer::at(std::string_view name, const char* op) {
  return {decoder_.graph, {full_name(name), op}};
}

Value* Transformer::floats(Builder& g, const std::string& tensor, int64_t length) {
  const Weight weight = weights_.take(tensor);
  require(!weight.layout && weight.tensor.shape() == Shape{length}, "tensor \"", tensor,
          "\" must be a list of ", length, " floats");
  return nodes::cast(g, g.constant(weight.tensor), DType::f32);
}

Transformer::Matrix Transformer::matrix(Builder& g, const std::string& tensor) {
  const auto [elements, layout] = weights_.take(tensor);
  if (layout) return {g.constant(elements), layout};
  require(elements.rank() == 2 && elements.size() > 0, "tensor \"", tensor, "\" has shape ",
          elements.shape(), ", but must be a matrix");
  return {nodes::cast(g, g.constant(elements), DType::f32)};
}

Value* Transformer::product(Builder& g, Value* x, const Matrix& weights) {
  return graph::at_node(g.origin(), [&] {
    const int64_t depth = weights.layout ? static_cast<int64_t>(weights.layout->columns())
                                         : weights.constant->type.dimension(1);
    require(depth == x->type.dimension(-1), "the rows of its matrix have ", depth,
            " weights, but its input has ", x->type.dimension(-1), " channels");
    if (!weights.layout) return nodes::matmul(g, x, weights.constant, /*transpose_b=*/true);
    return g.add(nodes::gguf_matmul_op(*weights.layout, ops::GgufArithmetic::integers),
                 {x, weights.constant});
  });
}

Value* Transformer::embed() {
  Builder g = at("token_embd", "Gather");
  embedding_ = matrix(g, "token_embd.weight");
  const auto& [table, layout] = embedding_;
  decoder_.vocabulary_size =
      layout ? layout->rows() : static_cast<size_t>(table->type.dimension(0));
  Value* x = layout ? g.add(nodes::gguf_gather_op(*layout), {inputs_.tokens, table})
                    : g.add(nodes::gather_op(0), {table, inputs_.tokens});
  require(x->type.dimension(-1) == static_cast<int64_t>(width_), "the embedding has ",
          x->type.dimension(-1), " channels, but the model has ", width_);
  return x;
}

Value* Transformer::linear(Value* x, std::string_view name) {
  Builder g = at(name, "MatMul");
  Value* y = product(g, x, matrix(g, full_name(name) + ".weight"));
  const std::string bias = full_name(name) + ".bias";
  if (!weights_.has(bias)) return y;
  return nodes::apply(g, BinaryFunction::add, y, floats(g, bias, y->type.dimension(-1)));
}

std::vector<Value*> Transformer::split(Value* x, const graph::Ints& lengths) {
  Builder g = at("split", "Split");
  return graph::at_node(g.origin(), [&] {
    return nodes::split(g, x, nodes::list_of(g, lengths), {-1, lengths.size(), false});
  });
}

std::array<Value*, 3> Transformer::project(Value* x) {
  const size_t heads = config_.count_for(layer(), "attention.head_count");
  const auto query_width = static_cast<int64_t>(heads * head_size_);
  const auto key_width = static_cast<int64_t>(
      config_.count_for(layer(), "attention.head_count_kv", heads) * head_size_);
  const graph::Ints widths = {query_width, key_width, key_width};
  const std::vector<Value*> parts =
      weights_.has(full_name("attn_qkv.weight"))
          ? split(linear(x, "attn_qkv"), widths)
          : std::vector{linear(x, "attn_q"), linear(x, "attn_k"), linear(x, "attn_v")};
  for (size_t i = 0; i < widths.size(); ++i) {
    require(parts[i]->type.dimension(-1) == widths[i], "a projection of layer ", layer(), " has ",
            parts[i]->type.dimension(-1), " outputs, but its heads need ", widths[i]);
  }
  return {parts[0], parts[1], parts[2]};
}

std::array<Value*, 2> Transformer::expand(Value* x) {
  if (weights_.has(full_name("ffn_gate.weight")))
    return {linear(x, "ffn_gate"), linear(x, "ffn_up")};
  const auto half = static_cast<int64_t>(config_.count_for(layer(), "feed_forward_length"));
  Value* both = linear(x, "ffn_up");
  require(both->type.dimension(-1) == 2 * half, "tensor \"", full_name("ffn_gate.weight"),
          "\" is missing");
  const std::vector<Value*> halves = split(both, {half, half});
  return {halves[0], halves[1]};
}

Value* Transformer::rms_norm(Value* x, std::string_view name) {
  Builder g = at(name, "RMSNormalization");
  Value* gains = floats(g, full_name(name) + ".weight", x->type.dimension(-1));
  Value* normalized = g.add(nodes::normalization_op({.epsilon = epsilon_, .centers = false}), {x});
  return nodes::apply(g, BinaryFunction::multiply, normalized, gains);
}

int64_t Transformer::heads_in(const Value* x) const {
  return x->type.dimension(-1) / static_cast<int64_t>(head_size_);
}

Value* Transformer::rms_norm_heads(Value* x, std::string_view name) {
  Builder g = at(name, "Reshape");
  const auto reshaped = [&](Value* value, const Shape& shape) {
    return g.add(nodes::reshape_op(), {value, nodes::list_of(g, shape)});
  };
  Value* heads = reshaped(x, {1, -1, heads_in(x), static_cast<int64_t>(head_size_)});
  return reshaped(rms_norm(heads, name), {1, -1, x->type.dimension(-1)});
}

Rotary Transformer::angles(Pairs pairs, ops::RotaryFrequencies frequencies) {
  const graph::Node& node = at("rope", "RotaryAngles")
                                .add_node(nodes::rotary_angles_op(std::move(frequencies)),
                                          {inputs_.positions, inputs_.is_long});
  return {&node.output(0), &node.output(1), pairs};
}

Rotary Transformer::rotary(Pairs pairs) {
  ops::RotaryFrequencies frequencies = scaled_frequencies(config_, weights_, rotated_pairs_);
  if (!frequencies.long_range.empty()) decoder_.short_length = original_length(config_);
  return angles(pairs, std::move(frequencies));
}

Rotary Transformer::unscaled_rotary(Pairs pairs, double base) {
  return angles(pairs, plain_frequencies(base, rotated_pairs_));
}

Value* Transformer::rotate(Value* x, const Rotary& rotary) {
  const ops::RotarySpec spec = {.heads = heads_in(x),
                                .rotated = static_cast<int64_t>(2 * rotated_pairs_),
                                .interleaved = rotary.pairs == Pairs::neighbours};
  return at("rope", "RotaryEmbedding")
      .add(nodes::rotary_op(spec), {x, rotary.cosines, rotary.sines});
}

Value* Transformer::attention(Value* queries, Value* keys, Value* values,
                              const AttentionOptions& options) {
  const double usual_scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(head_size_)));
  const double stated_scale = config_.number("attention.scale", 0);
  const ops::CachedAttentionSpec spec = {
      .heads = static_cast<size_t>(heads_in(queries)),
      .key_heads = static_cast<size_t>(heads_in(keys)),
      .head_size = head_size_,
      .scale = static_cast<float>(stated_scale != 0 ? stated_scale : usual_scale),
      .softcap = static_cast<float>(config_.number("attn_logit_softcapping", 0)),
      .window = options.window};
  return at("attention", "Attention")
      .add(nodes::cached_attention_op(decoder_, spec), {queries, keys, values, inputs_.caches});
}

Value* Transformer::needed_rows(Value* x) {
  if (layer() + 1 < layer_count_) return x;
  return at("wanted", "Gather").add(nodes::gather_op(1), {x, inputs_.wanted});
}

Value* Transformer::add(Value* a, Value* b) {
  require(a->type.dimension(-1) == b->type.dimension(-1), "layer ", layer(), " gives ",
          b->type.dimension(-1), " channels, but the model has ", a->type.dimension(-1));
  Builder g = at("residual", "Add");
  return nodes::apply(g, BinaryFunction::add, a, b);
}

Value* Transformer::multiply(Value* a, Value* b) {
  require(a->type.dimension(-1) == b->type.dimension(-1), "the gate of layer ", layer(), " has ",
          a->type.dimension(-1), " channels, but needs ", b->type.dimension(-1));
  Builder g = at("gate", "Mul");
  return nodes::apply(g, BinaryFunction::multiply, a, b);
}

Value* Transformer::scale(Value* x, double factor) {
  Builder g = at("scale", "Mul");
  return nodes::apply(g, BinaryFunction::multiply, x, nodes::scalar_like(g, x, factor));
}

Value* Transformer::apply(ops::UnaryFunction function, Value* x) {
  Builder g = at("activation", "Activation");
  return nodes::apply(g, {function}, x);
}

graph::Decoder Transformer::finish(Value* x) && {
  Builder g = at("output", "MatMul");
  Value* logits = weights_.has("output.weight") ? linear(x, "output") : product(g, x, embedding_);
  require(logits->type.dimension(-1) == static_cast<int64_t>(decoder_.vocabulary_size),
          "the output has ", logits->type.dimension(-1), " tokens, but the embedding has ",
          decoder_.vocabulary_size);
  if (const double limit = config_.number("final_logit_softcapping", 0); limit > 0) {
    logits = scale(apply(ops::UnaryFunction::tanh, scale(logits, 1 / limit)), limit);
  }
  decoder_.graph.add_output(logits);
  return std::move(decoder_);
}

}  // namespace lowbit::gguf
