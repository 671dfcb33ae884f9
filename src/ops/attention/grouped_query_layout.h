// The sizes of grouped-query attention, and where each sequence stands in its cache.
#pragma once

#include "ops/attention/grouped_query.h"

namespace lowbit::ops {

/// One sequence of the batch. Tokens are counted from its start.
struct CachedSequence {
  int64_t total;       ///< With the new tokens.
  int64_t start;       ///< The first query's token.
  int64_t stored;      ///< The tokens that went into the past.
  int64_t appended;    ///< The rows of new keys to store.
  int64_t first_past;  ///< The tokens in row 0 of the past, and of the present.
  int64_t first_present;
};

class GroupedQueryLayout {
 public:
  using Input = GroupedQueryInput::Index;

  /// Throws if the shapes do not fit each other.
  GroupedQueryLayout(const GroupedQuerySpec& options, GroupedQueryOperands operands,
                     int64_t most_tokens, std::span<const Shape> shapes);

  bool has(Input input) const { return operands_[input]; }
  /// Null if the input is left out.
  template <typename T>
  const T* operand(const Buffers& buffers, Input input) const {
    return has(input) ? static_cast<const T*>(buffers.inputs[place(input)]) : nullptr;
  }

  /// Throws if the lengths and positions of an item of the batch are out of range. The next two
  /// rely on that.
  void check_sequence(const Buffers& buffers, int64_t item) const;
  CachedSequence sequence(const Buffers& buffers, int64_t item) const;
  /// The row of the cosines for a new token. Padding may lie beyond them.
  int64_t position(const Buffers& buffers, int64_t item, int64_t start, int64_t token) const;

  GroupedQuerySpec spec;
  int64_t total;
  int64_t batch = 0;
  int64_t tokens = 0;
  int64_t size = 0;  ///< Of a head.
  bool appends = true;
  int64_t past_rows = 0;
  int64_t present_rows = 0;
  int64_t angle_rows = 0;
  int64_t pairs = 0;
  Shape bias;
  std::array<bool, 2> scales_channels = {};  ///< Of the keys and of the values.

 private:
  size_t place(Input input) const { return (operands_ << (operands_.size() - input)).count(); }
  int64_t resident(int64_t count) const;
  void read_heads(std::span<const Shape> shapes);
  void read_cache(std::span<const Shape> shapes);
  void read_options(std::span<const Shape> shapes);

  GroupedQueryOperands operands_;
};

}  // namespace lowbit::ops
