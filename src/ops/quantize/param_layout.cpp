#include "ops/quantize/param_layout.h"

#include "base/arithmetic.h"
#include "base/float_mode.h"
#include "tensor/quant_params.h"
#include "tensor/shape.h"

namespace lowbit::ops {

ParamLayout::ParamLayout(const QuantParams& params, const Shape& shape, bool invert) {
  check_fit(params, shape);
  const auto total = static_cast<size_t>(element_count(shape));
  if (total == 0) return;

  const size_t entries = params.scales().size();
  Repeats repeats;
  if (entries == 1) {
    row_length_ = run_ = std::max(total, kernels::kLongRun);
  } else {
    const size_t axis = normalize_axis(params.axis(), shape.size());
    const auto outer = static_cast<size_t>(element_count(std::span(shape).first(axis)));
    const auto length = static_cast<size_t>(shape[axis]);
    const size_t inner = total / outer / length;
    if (params.granularity() == Granularity::per_channel) {
      repeats = lay_out_channels(outer, length, inner);
    } else {
      lay_out_blocks(outer, length, inner, static_cast<size_t>(params.block_size()));
    }
  }

  fill(params, repeats, invert);
  if (run_ > 1 && run_ < kernels::kLongRun) {
    quotients_.resize(run_ + kernels::kParamPadding);
    for (size_t i = 0; i < quotients_.size(); ++i) quotients_[i] = static_cast<int32_t>(i / run_);
  }
}

void ParamLayout::fill(const QuantParams& params, Repeats repeats, bool invert) {
  const DefaultFloatMode mode;
  const size_t period = params.scales().size() * repeats.each;
  scales_.resize(period * repeats.all + kernels::kParamPadding, 1.0F);
  zero_points_.resize(scales_.size());
  for (size_t entry = 0; entry < params.scales().size(); ++entry) {
    const auto scale = static_cast<float>(params.scales()[entry]);
    for (size_t i = entry * repeats.each; i < (entry + 1) * repeats.each; ++i) {
      scales_[i] = invert ? 1.0F / scale : scale;
      zero_points_[i] = static_cast<int32_t>(params.zero_points()[entry]);
    }
  }
  for (size_t i = period; i < period * repeats.all; ++i) {
    scales_[i] = scales_[i - period];
    zero_points_[i] = zero_points_[i - period];
  }
}

ParamLayout::Repeats ParamLayout::lay_out_channels(size_t outer, size_t channels, size_t inner) {
  // With few channels the list of parameters is repeated, so that a kernel call covers a long row.
  constexpr size_t kLeastRow = 2048;
  const size_t all = std::min(outer, ceil_div(kLeastRow, channels * inner));
  // An entry for each element is faster than a very short run, if it is used often enough.
  const size_t each = inner < kernels::kCoveringRun && outer >= 16 ? inner : 1;
  row_length_ = all * channels * inner;
  run_ = inner / each;
  return {each, all};
}

void ParamLayout::lay_out_blocks(size_t outer, size_t length, size_t inner, size_t block_size) {
  group_entries_ = ceil_div(length, block_size) * inner;
  if (inner > 1) {
    row_length_ = inner;
    rows_per_group_ = length;
    rows_per_block_ = block_size;
  } else {
    run_ = std::min(block_size, length);
    row_length_ = length % run_ == 0 ? outer * length : length;
  }
}

}  // namespace lowbit::ops
