// Causal attention that appends its keys and values to each sequence's cache, and reads them there.
// Its step does not depend on how much the caches hold.
#pragma once

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

struct CachedAttentionSpec {
  size_t layer;  ///< Of the cache.
  size_t heads;
  size_t key_heads;  ///< Neighbouring heads of the queries share one.
  size_t head_size;
  float scale;
  float softcap = 0;  ///< Applied if positive.
  size_t window = 0;  ///< How many positions a query sees, with its own; all if 0.
};

/// Throws unless the sizes are positive and fit each other.
void check_spec(const CachedAttentionSpec& spec);

/// The inputs are the f32 queries, keys and values, each [1, rows, heads * size], and a
/// `CacheBatch` of ops/attention/cache.h with as many rows, whose caches are open for them.
Step cached_attention_step(const CachedAttentionSpec& spec, std::span<const Shape> inputs,
                           const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
