#include "ops/param_layout.h"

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
  size_t copies = 1;
  if (entries == 1) {
    row_length_ = run_ = std::max(total, kernels::kLongRun);
  } else {
    const size_t axis = normalize_axis(params.axis(), shape.size());
    const auto outer = static_cast<size_t>(element_count(std::span(shape).first(axis)));
    const auto length = static_cast<size_t>(shape[axis]);
    const size_t inner = total / outer / length;
    if (params.granularity() == Granularity::per_channel) {
      copies = lay_out_channels(outer, length, inner);
    } else {
      lay_out_blocks(outer, length, inner, static_cast<size_t>(params.block_size()));
    }
  }

  const DefaultFloatMode mode;
  scales_.resize(entries * copies + kernels::kParamPadding, 1.0F);
  zero_points_.resize(scales_.size());
  for (size_t i = 0; i < entries; ++i) {
    const auto scale = static_cast<float>(params.scales()[i]);
    scales_[i] = invert ? 1.0F / scale : scale;
    zero_points_[i] = static_cast<int32_t>(params.zero_points()[i]);
  }
  for (size_t i = entries; i < entries * copies; ++i) {
    scales_[i] = scales_[i - entries];
    zero_points_[i] = zero_points_[i - entries];
  }
  if (run_ > 1 && run_ < kernels::kLongRun) {
    quotients_.resize(run_ + kernels::kParamPadding);
    for (size_t i = 0; i < quotients_.size(); ++i) quotients_[i] = static_cast<int32_t>(i / run_);
  }
}

size_t ParamLayout::lay_out_channels(size_t outer, size_t channels, size_t inner) {
  // Repeating few channels makes rows long enough to repay a call.
  constexpr size_t kLeastRow = 1024;
  const size_t copies = std::min(outer, ceil_div(kLeastRow, channels * inner));
  row_length_ = copies * channels * inner;
  run_ = inner;
  return copies;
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
