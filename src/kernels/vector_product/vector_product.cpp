#include "kernels/vector_product/vector_product.h"

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

// Adding zero turns -0 into +0, as the output stage of a packed product does.
LOWBIT_INLINE void store_sums(float* to, F32 sums, size_t count) {
  store_lanes(to, sums + 0.0F, count);
}

template <size_t Vectors>
LOWBIT_INLINE void sum_columns(const VectorProduct& task, size_t first, size_t lanes) {
  F32 sums[Vectors] = {};
  const float* row = task.matrix + first;
  for (size_t k = 0; k < task.depth; ++k, row += task.row_stride) {
    const F32 factor = splat(task.vector[k]);
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v)
      sums[v] = fma(factor, load_lanes(row + v * kLanes, lanes), sums[v]);
  }
  LOWBIT_UNROLL
  for (size_t v = 0; v < Vectors; ++v) store_sums(task.output + first + v * kLanes, sums[v], lanes);
}

void by_matrix(const VectorProduct& task) {
  size_t first = 0;
  for (; first + 8 * kLanes <= task.outputs; first += 8 * kLanes)
    sum_columns<8>(task, first, kLanes);
  for (; first + 4 * kLanes <= task.outputs; first += 4 * kLanes)
    sum_columns<4>(task, first, kLanes);
  for (; first + kLanes <= task.outputs; first += kLanes) sum_columns<1>(task, first, kLanes);
  if (first < task.outputs) sum_columns<1>(task, first, task.outputs % kLanes);
}

// Four columns of a vector's worth of rows are transposed in registers. `row_of` gives a lane's
// row.
template <typename RowOf>
LOWBIT_INLINE F32 add_four_columns(F32 sums, const float* vector, size_t k, const RowOf& row_of) {
  U8 tile[4];
  LOWBIT_UNROLL
  for (size_t i = 0; i < 4; ++i) {
    tile[i] =
        load_blocks([&](size_t block) LOWBIT_INLINE_LAMBDA { return row_of(4 * block + i) + k; });
  }
  const U8 low[] = {zip_in_blocks<4, false>(tile[0], tile[1]),
                    zip_in_blocks<4, false>(tile[2], tile[3])};
  const U8 high[] = {zip_in_blocks<4, true>(tile[0], tile[1]),
                     zip_in_blocks<4, true>(tile[2], tile[3])};
  sums = fma(splat(vector[k]), as<F32>(zip_in_blocks<8, false>(low[0], low[1])), sums);
  sums = fma(splat(vector[k + 1]), as<F32>(zip_in_blocks<8, true>(low[0], low[1])), sums);
  sums = fma(splat(vector[k + 2]), as<F32>(zip_in_blocks<8, false>(high[0], high[1])), sums);
  return fma(splat(vector[k + 3]), as<F32>(zip_in_blocks<8, true>(high[0], high[1])), sums);
}

void by_transposed(const VectorProduct& shared) {
  const VectorProduct task = shared;
  for_each_piece<kLanes>(task.outputs, [&](size_t first, size_t count) LOWBIT_INLINE_LAMBDA {
    const float* rows = task.matrix + first * task.row_stride;
    const auto row_of = [&](size_t lane) LOWBIT_INLINE_LAMBDA {
      return rows + min(lane, count - 1) * task.row_stride;
    };
    F32 sums{};
    size_t k = 0;
    for (; k + 4 <= task.depth; k += 4) {
      // The rows are too short for the hardware to follow, so those of a later turn are fetched.
      const auto ahead = static_cast<ptrdiff_t>((2 * task.row_stride + k) * kBytes);
      LOWBIT_UNROLL
      for (ptrdiff_t at = 0; at < ptrdiff_t{4 * kBytes}; at += 64) prefetch(rows, ahead + at);
      sums = add_four_columns(sums, task.vector, k, row_of);
    }
    for (; k < task.depth; ++k) {
      F32 column{};
      for (size_t lane = 0; lane < count; ++lane) column[lane] = row_of(lane)[k];
      sums = fma(splat(task.vector[k]), column, sums);
    }
    store_sums(task.output + first, sums, count);
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(VectorProductKernels, vector_product) = {.by_matrix = by_matrix,
                                                               .by_transposed = by_transposed};

}  // namespace lowbit::kernels
