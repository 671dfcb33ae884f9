// Which scale and zero point each element of a row-major tensor takes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/quantize/quantize.h"
#include "lowbit/tensor.h"

namespace lowbit::ops {

/// The tensor is cut into rows, within which the parameters advance by one entry after each run.
class ParamLayout {
 public:
  /// Throws unless `params` fit `shape`. With `invert`, kernels get the scales' reciprocals.
  ParamLayout(const QuantParams& params, const Shape& shape, bool invert);

  /// Calls `body(offset, length, runs)` on each row's part of the `count` elements from `first`.
  /// `offset` counts from `first`.
  template <typename Body>
  void for_each_row(size_t first, size_t count, const Body& body) const {
    size_t row = first / row_length_;
    size_t skipped = first % row_length_;
    for (size_t offset = 0; offset < count; ++row, skipped = 0) {
      const size_t length = std::min(row_length_ - skipped, count - offset);
      const size_t entry = row / rows_per_group_ * group_entries_ +
                           row % rows_per_group_ / rows_per_block_ * row_length_;
      body(offset, length,
           kernels::ParamRuns{scales_.data() + entry, zero_points_.data() + entry, run_, skipped,
                              quotients_.data()});
      offset += length;
    }
  }

 private:
  /// How often each entry is repeated in place, and then the whole list.
  struct Repeats {
    size_t each = 1;
    size_t all = 1;
  };

  void fill(const QuantParams& params, Repeats repeats, bool invert);
  Repeats lay_out_channels(size_t outer, size_t channels, size_t inner);
  void lay_out_blocks(size_t outer, size_t length, size_t inner, size_t block_size);

  size_t row_length_ = 1;
  size_t run_ = 1;
  // Rows take the same entries unless the parameters are per block. A group is then one index of
  // the axes before the blocked one.
  size_t rows_per_group_ = 1;
  size_t rows_per_block_ = 1;
  size_t group_entries_ = 0;
  std::vector<float> scales_;
  std::vector<int32_t> zero_points_;
  std::vector<int32_t> quotients_;
};

}  // namespace lowbit::ops
