// For kernel bodies only.
#pragma once

#include "kernels/body.h"
#include "kernels/output_stage/output_stage.h"

namespace lowbit::kernels {
namespace {

constexpr size_t kCacheLine = 64;

/// Asks for a block's output and residual, so that they arrive while its sums are computed.
LOWBIT_INLINE void prefetch_output(const OutputStage& stage, const SumBlock& block) {
  const size_t size = stage.element_size;
  // A line belongs to the block in which it starts; the block to the left has asked for the others.
  const size_t first = -(block.first_channel * size) % kCacheLine;
  const size_t stride = block.output_stride * size;
  const auto fetch = [&](const void* tensor) LOWBIT_INLINE_LAMBDA {
    for (size_t at = first; at < block.channels * size; at += kCacheLine) {
      const std::byte* line =
          static_cast<const std::byte*>(tensor) + block.first_output * size + at;
      for (size_t r = 0; r < block.rows; ++r) __builtin_prefetch(line + r * stride, 0, 2);
    }
  };
  fetch(block.output);
  if (block.residual != nullptr && block.residual != block.output) fetch(block.residual);
}

}  // namespace
}  // namespace lowbit::kernels
