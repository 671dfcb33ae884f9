// A language model as a graph that computes one step for some tokens.
//
// The tokens of several sequences lie side by side along one axis, in a batch of 1. So only cached
// attention may mix rows, and a token's position comes from an input and never from a shape.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace lowbit::graph {

/// The inputs of a decoder's graph, in this order.
struct DecoderInputs {
  /// Adds them to a graph that has none.
  explicit DecoderInputs(Graph& graph)
      : tokens(graph.add_input({DType::s64, Shape{1, kUnknown}})),
        positions(graph.add_input({DType::s64, Shape{1, kUnknown}})),
        is_long(graph.add_input({DType::boolean, Shape{1, kUnknown}})),
        wanted(graph.add_input({DType::s64, Shape{kUnknown}})),
        caches(graph.add_input({DType::u8, Shape{kUnknown}})) {}

  Value* tokens;
  Value* positions;
  Value* is_long;  ///< Whether each token's sequence is longer than `Decoder::short_length`.
  Value* wanted;   ///< The rows whose logits are asked for; perhaps none.
  Value* caches;   ///< For cached attention alone.
};

struct Decoder {
  struct Layer {
    size_t key_heads;
    size_t head_size;
  };

  /// Its one output is the f32 logits, as [1, wanted rows, vocabulary].
  Graph graph;
  std::vector<Layer> layers = {};  ///< Of the cache.
  size_t vocabulary_size = 0;
  size_t context_length = 0;
  /// If not 0, a longer sequence has other keys at every position, so its cache is computed anew.
  size_t short_length = 0;
};

}  // namespace lowbit::graph
