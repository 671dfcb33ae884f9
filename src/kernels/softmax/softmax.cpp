// Three passes: the maximum, the sum of exponentials, the scaling. The maximum may miss a NaN,
// since the sum will not.
#include "kernels/softmax/softmax.h"

#include "kernels/body.h"
#include "kernels/row_sum.h"
#include "simd/math.h"
#include "simd/strip.h"

namespace lowbit::kernels {
namespace {

constexpr float kLowest = -__builtin_inff();

/// The second and third pass over one vector. An f32 output keeps the exponentials in between; an
/// f16 output would round them, so they are computed again.
template <typename T>
struct Exponentials {
  static constexpr bool kKept = sizeof(T) == sizeof(float);
  const T* input;
  T* output;
  F32 peak;

  LOWBIT_INLINE F32 compute(size_t offset, size_t count) const {
    const F32 value = load_lanes(input + offset, count) - peak;
    return exp(count == kLanes ? value : first_lanes(count) ? value : splat(kLowest));
  }
  LOWBIT_INLINE F32 start(size_t offset, size_t count) const {
    const F32 value = compute(offset, count);
    if constexpr (kKept) store_lanes(output + offset, value, count);
    return value;
  }
  LOWBIT_INLINE void finish(size_t offset, size_t count, F32 factor) const {
    const F32 value = kKept ? load_lanes(output + offset, count) : compute(offset, count);
    store_lanes(output + offset, value * factor, count);
  }
};

template <typename T>
LOWBIT_INLINE F32 row_peak(const T* input, size_t length) {
  F32 peak = splat(kLowest);
  for_each_piece<kLanes>(length, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
    const F32 larger = max(load_lanes(input + offset, count), peak);
    peak = count == kLanes ? larger : first_lanes(count) ? larger : peak;
  });
  return splat(fold_within<kLanes / 2>(peak, [](F32 a, F32 b) { return max(a, b); })[0]);
}

template <typename T>
void softmax_row(const void* from, void* to, size_t length) {
  const auto* input = static_cast<const T*>(from);
  const Exponentials<T> terms = {input, static_cast<T*>(to), row_peak(input, length)};
  const double total = sum_row(length, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
    return terms.start(offset, count);
  });
  const F32 factor = splat(static_cast<float>(1 / total));
  for_each_piece<kLanes>(length, [&](size_t offset, size_t count)
                                     LOWBIT_INLINE_LAMBDA { terms.finish(offset, count, factor); });
}

template <typename T>
void softmax_columns(const void* from, void* to, size_t length, size_t stride, size_t columns) {
  for_each_piece<kLanes>(columns, [&](size_t column, size_t count) LOWBIT_INLINE_LAMBDA {
    const T* input = static_cast<const T*>(from) + column;
    F32 peak = splat(kLowest);
    for (size_t i = 0; i < length; ++i) peak = max(load_lanes(input + i * stride, count), peak);
    const Exponentials<T> terms = {input, static_cast<T*>(to) + column, peak};
    DoubleSums total;
    for (size_t begin = 0; begin < length; begin += kChain) {
      F32 sum{};
      for (size_t i = begin; i < min(length, begin + kChain); ++i) {
        sum += terms.start(i * stride, count);
      }
      total.add(sum);
    }
    const F32 factor = total.round([](F64 sums) { return 1 / sums; });
    for (size_t i = 0; i < length; ++i) terms.finish(i * stride, count, factor);
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(SoftmaxKernels, softmax) = {
    .row = {softmax_row<float>, softmax_row<Half>},
    .columns = {softmax_columns<float>, softmax_columns<Half>}};

}  // namespace lowbit::kernels
