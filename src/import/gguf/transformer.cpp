#include "import/gguf/transformer.h"

#include <cmath>

#include "builder/call.h"
#include "import/gguf/rotary_scaling.h"
#include "nodes/attention/cached_attention.h"

namespace lowbit::gguf {
namespace {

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
      inputs_(state().outermost_graph()),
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
  state().name_prefix = full_name("");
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

Transformer& Transformer::at(std::string_view name) {
  state().next_name = full_name(name);
  return *this;
}

int64_t Transformer::channels_in(Value x) const { return info(x).shape->back().size; }

int64_t Transformer::heads_in(Value x) const {
  return channels_in(x) / static_cast<int64_t>(head_size_);
}

Value Transformer::floats(const std::string& tensor, int64_t length) {
  const Weight weight = weights_.take(tensor);
  require(!weight.layout && weight.tensor.shape() == Shape{length}, "tensor \"", tensor,
          "\" must be a list of ", length, " floats");
  return cast(constant(weight.tensor, Ownership::borrow), DType::f32);
}

Transformer::Matrix Transformer::matrix(const std::string& tensor) {
  const auto [elements, layout] = weights_.take(tensor);
  if (layout) {
    return {state().add({.constant = elements, .layout = layout}),
            static_cast<int64_t>(layout->rows())};
  }
  require(elements.rank() == 2 && elements.size() > 0, "tensor \"", tensor, "\" has shape ",
          elements.shape(), ", but must be a matrix");
  return {cast(constant(elements, Ownership::borrow), DType::f32), elements.shape()[0]};
}

Value Transformer::embed() {
  embedding_ = matrix("token_embd.weight");
  decoder_.vocabulary_size = static_cast<size_t>(embedding_.rows);
  const Value x = at("token_embd").gather(embedding_.value, state().add({inputs_.tokens}));
  require(channels_in(x) == static_cast<int64_t>(width_), "the embedding has ", channels_in(x),
          " channels, but the model has ", width_);
  return x;
}

Value Transformer::linear(Value x, std::string_view name) {
  const Matrix weights = matrix(full_name(name) + ".weight");
  const std::string bias = full_name(name) + ".bias";
  const ProductOptions options = {.bias = weights_.has(bias) ? floats(bias, weights.rows) : Value(),
                                  .transposed = true};
  return at(name).matmul(x, weights.value, options);
}

std::array<Value, 3> Transformer::project(Value x) {
  const size_t heads = config_.count_for(layer(), "attention.head_count");
  const auto query_width = static_cast<int64_t>(heads * head_size_);
  const auto key_width = static_cast<int64_t>(
      config_.count_for(layer(), "attention.head_count_kv", heads) * head_size_);
  const Shape widths = {query_width, key_width, key_width};
  const std::vector<Value> parts =
      weights_.has(full_name("attn_qkv.weight"))
          ? split(linear(x, "attn_qkv"), -1, widths)
          : std::vector{linear(x, "attn_q"), linear(x, "attn_k"), linear(x, "attn_v")};
  for (size_t i = 0; i < widths.size(); ++i) {
    require(channels_in(parts[i]) == widths[i], "a projection of layer ", layer(), " has ",
            channels_in(parts[i]), " outputs, but its heads need ", widths[i]);
  }
  return {parts[0], parts[1], parts[2]};
}

std::array<Value, 2> Transformer::expand(Value x) {
  if (weights_.has(full_name("ffn_gate.weight"))) {
    const std::array halves = {linear(x, "ffn_gate"), linear(x, "ffn_up")};
    require(channels_in(halves[0]) == channels_in(halves[1]), "the gate of layer ", layer(),
            " has ", channels_in(halves[0]), " channels, but needs ", channels_in(halves[1]));
    return halves;
  }
  const auto half = static_cast<int64_t>(config_.count_for(layer(), "feed_forward_length"));
  const Value both = linear(x, "ffn_up");
  require(channels_in(both) == 2 * half, "tensor \"", full_name("ffn_gate.weight"),
          "\" is missing");
  const std::vector<Value> halves = split(both, -1, {half, half});
  return {halves[0], halves[1]};
}

Value Transformer::contract(Value x, std::string_view name) {
  const Value y = linear(x, name);
  require(channels_in(y) == static_cast<int64_t>(width_), "layer ", layer(), " gives ",
          channels_in(y), " channels, but the model has ", width_);
  return y;
}

Value Transformer::normalize(Value x, std::string_view name) {
  const Value gains = floats(full_name(name) + ".weight", channels_in(x));
  return at(name).rms_norm(x, gains, {.epsilon = epsilon_});
}

Value Transformer::normalize_heads(Value x, std::string_view name) {
  return flatten(normalize(unflatten(x, -1, {-1, static_cast<int64_t>(head_size_)}), name), -2);
}

Angles Transformer::angles_of(Pairs pairs, ops::RotaryFrequencies frequencies) {
  at("rope");
  const std::vector<Value> tables = state().call_for_list("RotaryAngles", [&](builder::Call& g) {
    graph::NewOp op = nodes::rotary_angles_op(std::move(frequencies));
    return g.record(g.add_node(std::move(op), {inputs_.positions, inputs_.is_long}).outputs());
  });
  return {tables[0], tables[1], pairs};
}

Angles Transformer::angles(Pairs pairs) {
  ops::RotaryFrequencies frequencies = scaled_frequencies(config_, weights_, rotated_pairs_);
  if (!frequencies.long_range.empty()) decoder_.short_length = original_length(config_);
  return angles_of(pairs, std::move(frequencies));
}

Angles Transformer::unscaled_angles(Pairs pairs, double base) {
  return angles_of(pairs, plain_frequencies(base, rotated_pairs_));
}

Value Transformer::rotate(Value x, const Angles& angles) {
  return at("rope").rotary(x, angles.cosines, angles.sines,
                           {.heads = heads_in(x),
                            .rotated = static_cast<int64_t>(2 * rotated_pairs_),
                            .interleaved = angles.pairs == Pairs::neighbours});
}

Value Transformer::cached_attention(Value queries, Value keys, Value values,
                                    const CachedAttentionOptions& options) {
  const double usual_scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(head_size_)));
  const double stated_scale = config_.number("attention.scale", 0);
  const ops::CachedAttentionSpec spec = {
      .heads = static_cast<size_t>(heads_in(queries)),
      .key_heads = static_cast<size_t>(heads_in(keys)),
      .head_size = head_size_,
      .scale = static_cast<float>(stated_scale != 0 ? stated_scale : usual_scale),
      .softcap = static_cast<float>(config_.number("attn_logit_softcapping", 0)),
      .window = options.window};
  at("attention");
  return state().call("Attention", [&](builder::Call& g) {
    return g.record(g.add(nodes::cached_attention_op(decoder_, spec),
                          {g.real(queries), g.real(keys), g.real(values), inputs_.caches}));
  });
}

Value Transformer::needed_rows(Value x) {
  if (layer() + 1 < layer_count_) return x;
  return at("wanted").gather(x, state().add({inputs_.wanted}), 1);
}

graph::Decoder Transformer::finish(Value x) && {
  Value logits = weights_.has("output.weight")
                     ? linear(x, "output")
                     : at("output").matmul(x, embedding_.value, {.transposed = true});
  require(channels_in(logits) == static_cast<int64_t>(decoder_.vocabulary_size), "the output has ",
          channels_in(logits), " tokens, but the embedding has ", decoder_.vocabulary_size);
  if (const double limit = config_.number("final_logit_softcapping", 0); limit > 0) {
    logits = multiply(tanh(multiply(logits, scalar(1 / limit))), scalar(limit));
  }
  output("logits", logits);
  decoder_.graph = state().take_model().graph;
  return std::move(decoder_);
}

}  // namespace lowbit::gguf
