#include "kernels/normalization/normalization.h"

#include "kernels/body.h"
#include "kernels/row_sum.h"

namespace lowbit::kernels {
namespace {

template <typename T>
double sum(const void* input, size_t length) {
  return sum_row(length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    return load_lanes(static_cast<const T*>(input) + at, count);
  });
}

template <typename T>
double sum_squares(const void* input, size_t length, float mean) {
  return sum_row(length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const F32 deviation = load_lanes(static_cast<const T*>(input) + at, count) - mean;
    return count == kLanes ? deviation * deviation
                           : (first_lanes(count) ? deviation * deviation : F32{});
  });
}

template <typename T>
void write(const NormalizedRow& arguments) {
  const NormalizedRow row = arguments;
  for_each_piece<kLanes>(row.length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    // Rows follow each other, and the sums of the next one would wait for it.
    prefetch(static_cast<const T*>(row.input) + at, static_cast<ptrdiff_t>(row.length * sizeof(T)));
    prefetch(static_cast<T*>(row.output) + at, kStoreLookahead);
    F32 value = (load_lanes(static_cast<const T*>(row.input) + at, count) - row.mean) * row.factor;
    if (row.scale != nullptr) {
      value = fma(value, load_lanes(row.scale + at, count), load_lanes(row.shift + at, count));
    }
    store_lanes(static_cast<T*>(row.output) + at, value, count);
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(NormalizationKernels, normalization) = {
    .sum = {sum<float>, sum<Half>},
    .sum_squares = {sum_squares<float>, sum_squares<Half>},
    .write = {write<float>, write<Half>}};

}  // namespace lowbit::kernels
