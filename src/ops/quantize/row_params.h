// The scale and zero point of each row of an 8-bit input, which brings them in each call.
#pragma once

#include <algorithm>
#include <span>

#include "base/error.h"
#include "lowbit/tensor.h"
#include "tensor/shape.h"

namespace lowbit::ops {

/// A view of a quantized tensor's parameters. A step takes its address as an input.
class RowParams {
 public:
  RowParams() = default;
  /// Throws if they vary within a row.
  explicit RowParams(const Tensor& input)
      : scales_(input.quant_params().scales()), zero_points_(input.quant_params().zero_points()) {
    const QuantParams& params = input.quant_params();
    if (params.granularity() == Granularity::per_tensor) return;
    const bool is_blocked = params.granularity() == Granularity::per_block;
    const bool is_along_rows = params.axis() == input.rank() - 1;
    require(
        is_blocked ? is_along_rows && params.block_size() >= input.shape().back() : !is_along_rows,
        "the input must be quantized per tensor or per row: per channel along a leading axis, "
        "or in blocks that are whole rows");
    if (is_blocked) return;
    const auto leading = std::span(input.shape()).first(input.shape().size() - 1);
    repeats_ = std::max<size_t>(element_count(leading.subspan(params.axis() + 1)), 1);
  }

  float scale(size_t row) const {
    return scales_.empty() ? 1 : static_cast<float>(scales_[index(row)]);
  }
  int32_t zero_point(size_t row) const {
    return scales_.empty() ? 0 : static_cast<int32_t>(zero_points_[index(row)]);
  }

 private:
  size_t index(size_t row) const { return row / repeats_ % scales_.size(); }

  std::span<const double> scales_;  // None if the rows are empty.
  std::span<const int64_t> zero_points_;
  size_t repeats_ = 1;
};

}  // namespace lowbit::ops
