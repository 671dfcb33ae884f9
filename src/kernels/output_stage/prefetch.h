// For kernel bodies only.
#pragma once

#include "kernels/body.h"
#include "kernels/output_stage/output_stage.h"

namespace lowbit::kernels {
namespace {

constexpr size_t kCacheLine = 64;

/// Asks for a block's output and residual, so that they arrive while its sums are computed.
LOWBIT_INLINE void prefetch_output(const OutputStage& stage, const SumBlock& block) {
  const size_t row_bytes = block.channels * stage.element_size;
  const auto* output = static_cast<const std::byte*>(block.output);
  const auto* residual = static_cast<const std::byte*>(block.residual);
  for (size_t r = 0; r < block.rows; ++r) {
    const size_t start = (block.first_output + r * block.output_stride) * stage.element_size;
    for (size_t at = start; at < start + row_bytes; at += kCacheLine) {
      __builtin_prefetch(output + at, 0, 2);
      if (residual != nullptr && residual != output) __builtin_prefetch(residual + at, 0, 2);
    }
  }
}

}  // namespace
}  // namespace lowbit::kernels
