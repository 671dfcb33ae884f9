// What an architecture is written with: the graph builder, and on top of it the steps that take a
// file's tensors by name or use a decoder's cache. Values are [1, tokens, channels].
#pragma once

#include <array>

#include "graph/decoder.h"
#include "import/gguf/metadata.h"
#include "import/gguf/weights.h"
#include "lowbit/graph_builder.h"
#include "ops/attention/rotary_angles.h"

namespace lowbit::gguf {

/// Which channels of a head turn together: neighbours, or the same place in its two halves.
enum class Pairs : bool { neighbours, halves };

struct Angles {
  Value cosines;
  Value sines;
  Pairs pairs;
};

struct CachedAttentionOptions {
  size_t window = 0;
  std::optional<double> scale = {};  ///< `1 / sqrt(head size)` if absent.
};

class Transformer : public GraphBuilder {
 public:
  Transformer(const Metadata& config, Weights& weights);

  const Metadata& config() const { return config_; }
  size_t width() const { return width_; }
  size_t layer_count() const { return layer_count_; }

  /// Moves on to the next layer, whose tensors names then refer to. False after the last.
  bool next_layer();
  size_t layer() const { return *layer_; }
  /// This layer's sliding window, or 0. Unless the file says otherwise, the last of every `period`
  /// layers has none.
  size_t window(size_t period = 0) const;

  Value embed();
  /// `matmul` with the named matrix, and with a bias if the file has one.
  Value linear(Value x, std::string_view name);
  /// The queries, keys and values, from three matrices or from one.
  std::array<Value, 3> project(Value x);
  /// The gate and the other half of the feed-forward layer, likewise.
  std::array<Value, 2> expand(Value x);
  /// `linear`, back to the model's width.
  Value contract(Value x, std::string_view name);
  /// `rms_norm` with the named gains, of whole rows or of each head.
  Value normalize(Value x, std::string_view name);
  Value normalize_heads(Value x, std::string_view name);

  /// Of the file's rotary embedding, and of one with another base and no scaling.
  Angles angles(Pairs pairs);
  Angles unscaled_angles(Pairs pairs, double base);
  /// `rotary`, for the file's heads.
  Value rotate(Value x, const Angles& angles);

  Value cached_attention(Value queries, Value keys, Value values,
                         const CachedAttentionOptions& options);
  /// After the last layer's attention, only the rows whose logits are wanted matter.
  Value needed_rows(Value x);

  /// The logits, from the output's own matrix or else the embedding's.
  graph::Decoder finish(Value x) &&;

 private:
  struct Matrix {
    Value value = {};
    int64_t rows = 0;
  };

  std::string full_name(std::string_view name) const;
  /// Names the next operator, so that its own errors have that name too.
  Transformer& at(std::string_view name);
  Value floats(const std::string& tensor, int64_t length);
  Matrix matrix(const std::string& tensor);
  Angles angles_of(Pairs pairs, ops::RotaryFrequencies frequencies);
  int64_t channels_in(Value x) const;
  int64_t heads_in(Value x) const;

  const Metadata& config_;
  Weights& weights_;
  graph::Decoder decoder_;
  graph::DecoderInputs inputs_;
  size_t width_;
  size_t layer_count_;
  size_t head_size_;
  size_t rotated_pairs_;
  float epsilon_;
  std::optional<size_t> layer_;  // Absent before the first and after the last.
  Matrix embedding_;
};

/// Each is a file of architectures/, and gives the last hidden state.
Value gemma3(Transformer& g);
Value llama(Transformer& g);
Value qwen2(Transformer& g);
Value qwen3(Transformer& g);
Value smollm3(Transformer& g);

}  // namespace lowbit::gguf
