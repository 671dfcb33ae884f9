// The float product with a panel of quantized weights, which is dequantized a slab at a time.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/gemm/gemm.h"
#include "kernels/table.h"

namespace lowbit::ops {

struct SlabProduct {
  const std::byte* rows;
  const size_t* row_offsets;
  size_t depth;
  size_t slab_depth;
  float* scratch;  ///< Room for the sums of the output's rows, and then for a slab.
  const kernels::OutputStage& stage;
  kernels::SumBlock output;
};

/// `dequantize(first, steps, slab)` writes the weights of some steps, and returns the bytes that
/// its next call will read.
template <typename Dequantize>
void multiply_by_slabs(const kernels::Table& table, const SlabProduct& product,
                       const Dequantize& dequantize) {
  static constexpr float kZeros[kernels::kChannelSlack] = {};
  const size_t width = table.gemm.panel_columns;
  float* slab = product.scratch + product.output.rows * width;
  for (size_t done = 0; done < product.depth; done += product.slab_depth) {
    const size_t steps = std::min(product.slab_depth, product.depth - done);
    const std::span<const std::byte> upcoming = dequantize(done, steps, slab);
    const kernels::Run run = {done * sizeof(float), steps * sizeof(float)};
    table.gemm.multiply_floats({
        .rows = {product.rows, product.row_offsets, product.output.rows, &run, 1, steps},
        .weights = reinterpret_cast<const std::byte*>(slab),
        .vectors = width / table.gemm.lanes,
        .initial_sums = done == 0 ? kZeros : nullptr,
        .kept_sums = reinterpret_cast<int32_t*>(product.scratch),
        .stage = done + steps == product.depth ? &product.stage : nullptr,
        .output = product.output,
        .upcoming = upcoming.data(),
        .upcoming_bytes = upcoming.size(),
    });
  }
}

}  // namespace lowbit::ops
