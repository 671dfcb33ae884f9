#include "kernels/gemm/gemm.h"

#include "kernels/body.h"
#include "kernels/gemm/row_sums.h"
#include "kernels/gemm/single_row.h"
#include "kernels/gemm/tiles.h"

#if LOWBIT_HAS_QUICK_DOT
#include "kernels/gemm/packed_products.h"
#include "kernels/gemm/row_packing.h"
#endif

namespace lowbit::kernels {
namespace {

void multiply_integers(const PanelJob& job) {
  if constexpr (kDotFlip == 0) return multiply<IntegerDot>(job);
  multiply_with_offset(job, multiply<IntegerDot>, [](I32 sums, S8 weights) LOWBIT_INLINE_LAMBDA {
    return add_flip(sums, weights);
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(GemmKernels, gemm) = {
    .lanes = kLanes,
    .panel_columns = kPanelColumns,
    .tile_rows = tile_rows<FloatDot>(kPanelVectors),
    .byte_rate = kByteRate,
    .short_rate = kShortRate,
    .multiply_floats = multiply<FloatDot>,
    .multiply_by_f16 = multiply<WideningDot<false>>,
    .multiply_by_bf16 = multiply<WideningDot<true>>,
    .multiply_integers = multiply_integers,
    .multiply_shorts = multiply<ShortDot>,
    .single_row = {multiply_row<FloatDot>, multiply_row<WideningDot<false>>,
                   multiply_row<WideningDot<true>>, multiply_row<UnflippedDot>},
#if LOWBIT_HAS_QUICK_DOT
    .multiply_packed = multiply_packed,
    .pack_rows = pack_rows,
    .raise_norms = raise_norms,
#endif
    .sum_rows = sum_rows,
};

}  // namespace lowbit::kernels
