// Where attention finds each row of its operands.
//
// The work is a list of units, each with one matrix of keys and one of values. A unit's rows are
// the queries of all heads that share those.
#pragma once

#include "ops/attention/attention.h"

namespace lowbit::ops {

/// Strides count elements, and are 0 where the operand is broadcast.
struct AttentionOperand {
  std::vector<size_t> unit_strides;
  size_t head_stride = 0;  ///< Within a unit.
  size_t row_stride = 0;
  size_t column_stride = 0;
};

struct AttentionLayout {
  /// Throws if the shapes do not fit each other.
  AttentionLayout(const AttentionSpec& spec, std::span<const Shape> shapes);

  size_t rows() const { return shared_heads * queries; }
  size_t unit_offset(const AttentionOperand& operand, size_t unit) const;
  /// Throws if one of the key counts, which are the last operand, is out of range.
  void check_key_counts(const Buffers& buffers) const;

  Shape output_shape;
  Shape units;
  size_t shared_heads = 1;
  size_t queries = 0;
  size_t keys = 0;
  size_t unmasked_keys = 0;  ///< Those that every mask has a value for.
  size_t key_counts = 0;     ///< How many of them there are.
  size_t depth = 0;
  size_t value_size = 0;
  double scale = 1;  ///< Of the scores.
  std::vector<AttentionOperand> inputs;
  AttentionOperand output;
};

}  // namespace lowbit::ops
