// Reading an exported attention layer as causal attention over a cache. Both functions throw unless
// the layer is just that.
#pragma once

#include "ops/attention/attention.h"
#include "ops/attention/cached_attention.h"
#include "passes/decoder/trials.h"

namespace lowbit::passes {

/// A decoder as it was exported.
struct ExportedDecoder {
  Graph& graph;
  std::vector<Feed> feeds;  ///< For each of the graph's inputs.
  size_t logits;            ///< Among its outputs.
  /// It was traced for one new token, so only the mask of a step's last token counts.
  bool takes_single_tokens = false;

  bool is_cache(const Value* value) const;
};

struct AttentionLayer {
  ops::CachedAttentionSpec spec;
  ops::AttentionSpec exported;
  /// Those of the new tokens, as [1, key heads, tokens, size].
  const Value* keys;
  const Value* values;
};

/// For a node of `attention_op`, whose keys and values follow those from the cache.
AttentionLayer read_attention_layer(const ExportedDecoder& model, const Trials& trials,
                                    const Node& node);

/// For a node of `grouped_query_attention_op`.
ops::CachedAttentionSpec read_grouped_query_layer(const ExportedDecoder& model,
                                                  const Trials& trials, const Node& node);

}  // namespace lowbit::passes
