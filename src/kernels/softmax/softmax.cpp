// Three passes: the maximum, the sum of exponentials, the results. The first may overlook a NaN,
// because the NaN still reaches the sum, and through it every result.
#include "kernels/softmax/softmax.h"

#include "kernels/body.h"
#include "kernels/log1p.h"
#include "kernels/row_sum.h"
#include "simd/math.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

constexpr float kLowest = -__builtin_inff();
/// Rows up to this length go through each pass several at a time, to hide the latency of their
/// sums.
constexpr size_t kShortRow = 256;

/// The second and third pass, for one vector of a softmax. `start` gives the terms of the sum, and
/// keeps them in the output. `summary` and `of_rows`, or else `of_columns`, turn the sum into the
/// value with which `finish` computes the results.
struct Exponentials {
  const float* input;
  float* output;
  F32 peak;

  LOWBIT_INLINE F32 start(size_t offset, size_t count) const {
    const F32 value = load_lanes(input + offset, count) - peak;
    const F32 term = exp(count == kLanes ? value : first_lanes(count) ? value : splat(kLowest));
    store_lanes(output + offset, term, count);
    return term;
  }
  LOWBIT_INLINE float summary(double total) const { return static_cast<float>(1 / total); }
  LOWBIT_INLINE static F32 of_rows(F32 summaries) { return summaries; }
  LOWBIT_INLINE F32 of_columns(DoubleSums totals) const {
    return totals.round([](F64 sums) { return 1 / sums; });
  }
  LOWBIT_INLINE void finish(size_t offset, size_t count, F32 factor) const {
    store_lanes(output + offset, load_lanes(output + offset, count) * factor, count);
  }
};

/// The same for the logarithm. Terms equal to 1 (the maxima) are counted separately: added to
/// them, the small terms that decide the result would be rounded away.
struct Logarithms {
  const float* input;
  float* output;
  F32 peak;
  I32 ones{};

  LOWBIT_INLINE F32 start(size_t offset, size_t count) {
    const F32 value = load_lanes(input + offset, count) - peak;
    const F32 term = decay(count == kLanes ? value : first_lanes(count) ? value : splat(kLowest));
    ones = term == 1.0F ? ones + 1 : ones;
    return term == 1.0F ? F32{} : term;
  }
  LOWBIT_INLINE float summary(double total) const {
    const auto add = [](F32 a, F32 b) { return as<F32>(wrapping_add(as<I32>(a), as<I32>(b))); };
    const uint32_t count = as<U32>(combine_within<kLanes / 2>(as<F32>(ones), add))[0];
    return static_cast<float>(total + (count - 1.0));
  }
  LOWBIT_INLINE static F32 of_rows(F32 summaries) { return log1p(summaries); }
  LOWBIT_INLINE F32 of_columns(DoubleSums totals) const {
    totals.add(to_float(ones - 1));
    return log1p(totals.round([](F64 sums) { return sums; }));
  }
  LOWBIT_INLINE void finish(size_t offset, size_t count, F32 logarithm) const {
    store_lanes(output + offset, load_lanes(input + offset, count) - peak - logarithm, count);
  }
};

LOWBIT_INLINE float row_peak(const float* input, size_t length) {
  F32 peak = splat(kLowest);
  for_each_piece<kLanes>(length, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
    const F32 larger = max(load_lanes(input + offset, count), peak);
    peak = count == kLanes ? larger : first_lanes(count) ? larger : peak;
  });
  return combine_within<kLanes / 2>(peak, [](F32 a, F32 b) { return max(a, b); })[0];
}

template <typename Passes>
void softmax_rows(const float* from, float* to, size_t length, size_t rows) {
  const size_t batch = length <= kShortRow ? kLanes : 1;
  for (size_t first = 0; first < rows; first += batch) {
    const float* input = from + first * length;
    float* output = to + first * length;
    const size_t taken = min(batch, rows - first);
    float peaks[kLanes];
    float shared[kLanes] = {};
    for (size_t row = 0; row < taken; ++row) peaks[row] = row_peak(input + row * length, length);
    for (size_t row = 0; row < taken; ++row) {
      Passes terms = {input + row * length, output + row * length, splat(peaks[row])};
      const double total = sum_row(length, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
        return terms.start(offset, count);
      });
      shared[row] = terms.summary(total);
    }
    store(shared, Passes::of_rows(load<F32>(shared)));
    for (size_t row = 0; row < taken; ++row) {
      const Passes terms = {input + row * length, output + row * length, splat(peaks[row])};
      const F32 own = splat(shared[row]);
      for_each_piece<kLanes>(length, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
        terms.finish(offset, count, own);
      });
    }
  }
}

template <typename Passes>
void softmax_columns(const float* from, float* to, size_t length, size_t stride, size_t columns) {
  for_each_piece<kLanes>(columns, [&](size_t column, size_t count) LOWBIT_INLINE_LAMBDA {
    const float* input = from + column;
    F32 peak = splat(kLowest);
    for (size_t i = 0; i < length; ++i) peak = max(load_lanes(input + i * stride, count), peak);
    Passes terms = {input, to + column, peak};
    DoubleSums total;
    for (size_t begin = 0; begin < length; begin += kChain) {
      F32 sum{};
      for (size_t i = begin; i < min(length, begin + kChain); ++i) {
        sum += terms.start(i * stride, count);
      }
      total.add(sum);
    }
    const F32 shared = terms.of_columns(total);
    for (size_t i = 0; i < length; ++i) terms.finish(i * stride, count, shared);
  });
}

template <typename Passes>
constexpr SoftmaxForm kForm = {.rows = softmax_rows<Passes>, .columns = softmax_columns<Passes>};

}  // namespace

LOWBIT_DEFINE_KERNELS(SoftmaxKernels, softmax) = {.linear = kForm<Exponentials>,
                                                  .logarithmic = kForm<Logarithms>};

}  // namespace lowbit::kernels
