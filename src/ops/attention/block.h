// Attention for some rows of one unit, a tile of keys at a time.
#pragma once

#include "ops/attention/layout.h"

namespace lowbit::ops {

/// A band is the query rows that go through both matrix products together. It skips only the keys
/// that none of its rows sees, so its size is the same on every back end, and blocks start at
/// multiples of it.
inline constexpr size_t kAttentionBand = 24;
inline constexpr size_t kMostAttentionRows = 11 * kAttentionBand;

struct AttentionBlock {
  size_t unit;
  size_t first_row;
  size_t rows;
};

/// The bytes of scratch memory for one block.
size_t attention_scratch_size(const AttentionLayout& layout, const kernels::Table& table);

void attend(const AttentionSpec& spec, const AttentionLayout& layout, const kernels::Table& table,
            const Buffers& buffers, const AttentionBlock& block, std::byte* scratch);

}  // namespace lowbit::ops
