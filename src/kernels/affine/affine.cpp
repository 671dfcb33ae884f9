#include "kernels/affine/affine.h"

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

/// `Lists` is how many constants a column has: 2 for the fused form, 3 for the unfused one.
template <typename T, size_t Lists = 2>
void affine_rows(const AffineRows& shared) {
  const AffineRows task = shared;
  // Short rows look ahead by whole rows, so as not to fetch the gaps between them.
  const auto row_bytes = static_cast<ptrdiff_t>(task.columns * sizeof(T));
  const ptrdiff_t lookahead =
      row_bytes > 2 * kStoreLookahead
          ? kStoreLookahead
          : (kStoreLookahead / (row_bytes + 1) + 1) * task.output_stride * ptrdiff_t{sizeof(T)};
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(task.rows); ++row) {
    const T* input = static_cast<const T*>(task.input) + row * task.input_stride;
    T* output = static_cast<T*>(task.output) + row * task.output_stride;
    for_each_piece<kAffineTile>(task.columns, [&](size_t tile, size_t size) LOWBIT_INLINE_LAMBDA {
      prefetch(output + tile, lookahead);
      LOWBIT_UNROLL
      for (size_t lane = 0; lane < kAffineTile; lane += kLanes) {
        if (lane >= size) break;
        const size_t count = min(size - lane, kLanes);
        const auto weight = [&](size_t list) LOWBIT_INLINE_LAMBDA {
          return load_lanes(task.weights + Lists * tile + list * kAffineTile + lane);
        };
        const F32 x = load_lanes(input + tile + lane, count);
        const F32 result =
            Lists == 2 ? fma(x, weight(0), weight(1)) : (x + weight(0)) * weight(1) + weight(2);
        store_lanes(output + tile + lane, clamp(result, splat(task.low), splat(task.high)), count);
      }
    });
  }
}

}  // namespace

LOWBIT_DEFINE_KERNELS(AffineKernels, affine) = {.fused_f32 = affine_rows<float>,
                                                .fused_f16 = affine_rows<Half>,
                                                .unfused = affine_rows<float, 3>};

}  // namespace lowbit::kernels
