#include "kernels/normalization/normalization.h"

#include "kernels/body.h"
#include "kernels/row_sum.h"

namespace lowbit::kernels {
namespace {

double sum(const float* input, size_t length) {
  return sum_row(length, [&](size_t at, size_t count)
                             LOWBIT_INLINE_LAMBDA { return load_lanes(input + at, count); });
}

double sum_squares(const float* input, size_t length, float mean) {
  return sum_row(length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const F32 deviation = load_lanes(input + at, count) - mean;
    return count == kLanes ? deviation * deviation
                           : (first_lanes(count) ? deviation * deviation : F32{});
  });
}

void write(const NormalizedRow& arguments) {
  // Field by field: a wide copy of what the caller has just stored would stall.
  const NormalizedRow row = {arguments.input,  arguments.output, arguments.length, arguments.mean,
                             arguments.factor, arguments.scale,  arguments.shift};
  for_each_piece<kLanes>(row.length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    // Fetch the next row now, so that its first pass need not wait for memory.
    prefetch(row.input + at, static_cast<ptrdiff_t>(row.length * sizeof(float)));
    prefetch(row.output + at, kStoreLookahead);
    F32 value = (load_lanes(row.input + at, count) - row.mean) * row.factor;
    if (row.scale != nullptr) {
      value = fma(value, load_lanes(row.scale + at, count), load_lanes(row.shift + at, count));
    }
    store_lanes(row.output + at, value, count);
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(NormalizationKernels, normalization) = {
    .sum = sum, .sum_squares = sum_squares, .write = write};

}  // namespace lowbit::kernels
