// The vocabulary in which an architecture is written: each call adds one operation of a transformer
// to a decoder's graph, and takes the weights that it names. Values are [1, tokens, channels].
#pragma once

#include <array>

#include "graph/builder.h"
#include "graph/decoder.h"
#include "import/gguf/metadata.h"
#include "import/gguf/weights.h"
#include "ops/attention/rotary_angles.h"
#include "ops/elementwise/unary.h"

namespace lowbit::gguf {

using graph::Value;

/// Which channels of a head turn together: neighbours, or the same place in its two halves.
enum class Pairs : bool { neighbours, halves };

struct Rotary {
  Value* cosines;
  Value* sines;
  Pairs pairs;
};

struct AttentionOptions {
  size_t window = 0;
  std::optional<double> scale = {};  ///< `1 / sqrt(head size)` if absent.
};

class Transformer {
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

  Value* embed();
  /// With a bias, if the file has one.
  Value* linear(Value* x, std::string_view name);
  /// The queries, keys and values, from three matrices or from one.
  std::array<Value*, 3> project(Value* x);
  /// The gate and the other half of the feed-forward layer, likewise.
  std::array<Value*, 2> expand(Value* x);
  Value* rms_norm(Value* x, std::string_view name);
  Value* rms_norm_heads(Value* x, std::string_view name);

  /// The file's rotary embedding, and one with another base and no scaling.
  Rotary rotary(Pairs pairs);
  Rotary unscaled_rotary(Pairs pairs, double base);
  Value* rotate(Value* x, const Rotary& rotary);

  Value* attention(Value* queries, Value* keys, Value* values, const AttentionOptions& options);
  /// After the last layer's attention, only the rows whose logits are wanted matter.
  Value* needed_rows(Value* x);

  Value* add(Value* a, Value* b);
  Value* multiply(Value* a, Value* b);
  Value* scale(Value* x, double factor);
  Value* apply(ops::UnaryFunction function, Value* x);

  /// The logits, from the output's own matrix or else the embedding's.
  graph::Decoder finish(Value* x) &&;

 private:
  struct Matrix {
    Value* constant = nullptr;
    std::optional<ops::GgufLayout> layout = {};
  };

  std::string full_name(std::string_view name) const;
  graph::Builder at(std::string_view name, const char* op);
  Value* floats(graph::Builder& g, const std::string& tensor, int64_t length);
  Matrix matrix(graph::Builder& g, const std::string& tensor);
  static Value* product(graph::Builder& g, Value* x, const Matrix& weights);
  std::vector<Value*> split(Value* x, const graph::Ints& lengths);
  Rotary angles(Pairs pairs, ops::RotaryFrequencies frequencies);
  int64_t heads_in(const Value* x) const;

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
Value* gemma3(Transformer& g);
Value* llama(Transformer& g);
Value* qwen2(Transformer& g);
Value* qwen3(Transformer& g);
Value* smollm3(Transformer& g);

}  // namespace lowbit::gguf
