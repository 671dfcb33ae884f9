// Chooses symmetric levels and scales for a matrix of weights, in blocks along its rows.
#pragma once

#include "lowbit/tensor.h"

namespace lowbit::calibration {

struct BlockRoundingSpec {
  int bits = 8;  ///< 4 or 8.
  int64_t block_size = 32;
  /// Search for the scale of least squared error, which may be negative. Otherwise a block's
  /// largest magnitude gets the highest level.
  bool searches = true;
};

struct RoundedBlocks {
  Tensor levels;  ///< s8, of the weights' shape.
  Tensor scales;  ///< [rows, blocks], of the weights' type, and never zero.
};

/// `weights` are a finite f32 or f16 matrix with any strides. A row's last block may be short.
RoundedBlocks round_blocks(const Tensor& weights, const BlockRoundingSpec& spec);

}  // namespace lowbit::calibration
