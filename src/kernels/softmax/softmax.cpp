// Three passes: the maximum, the sum of exponentials, the results. The first may overlook a NaN,
// because the NaN still reaches the sum, and through it every result.
#include "kernels/softmax/softmax.h"

#include "kernels/body.h"
#include "kernels/log1p.h"
#include "kernels/row_sum.h"
#include "kernels/short_rows.h"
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
  static constexpr bool kKeepsTerms = true;

  const float* input;
  float* output;
  F32 peak;

  template <bool IsNear = false>
  LOWBIT_INLINE F32 start(size_t offset, size_t count) const {
    const F32 value = load_lanes(input + offset, count) - peak;
    const F32 term = IsNear && count == kLanes ? near_exp(value)
                                               : exp(count == kLanes      ? value
                                                     : first_lanes(count) ? value
                                                                          : splat(kLowest));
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
  static constexpr bool kKeepsTerms = false;

  const float* input;
  float* output;
  F32 peak;
  I32 ones{};

  template <bool IsNear = false>
  LOWBIT_INLINE F32 start(size_t offset, size_t count) {
    const F32 value = load_lanes(input + offset, count) - peak;
    const F32 term = IsNear && count == kLanes ? near_exp(value)
                                               : decay(count == kLanes      ? value
                                                       : first_lanes(count) ? value
                                                                            : splat(kLowest));
    const I32 is_one = term == 1.0F;
    ones -= is_one;
    return as<F32>(as<I32>(term) & ~is_one);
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

struct RowRange {
  float peak;
  bool is_narrow;  ///< No element is so far below the peak that its term needs guards.
};

LOWBIT_INLINE RowRange range_of(const float* input, size_t length) {
  F32 peaks[2] = {splat(kLowest), splat(kLowest)};
  F32 lows[2] = {splat(-kLowest), splat(-kLowest)};
  for_each_piece<2 * kLanes>(length, [&](size_t offset, size_t total) LOWBIT_INLINE_LAMBDA {
    LOWBIT_UNROLL
    for (size_t part = 0; part < 2; ++part) {
      const size_t count = lanes_in_part(total, part);
      if (count == 0) break;
      const F32 values = load_lanes(input + offset + part * kLanes, count);
      const F32 larger = max(values, peaks[part]);
      peaks[part] = count == kLanes ? larger : first_lanes(count) ? larger : peaks[part];
      if (count == kLanes) lows[part] = min(values, lows[part]);
    }
  });
  const float peak = combine_lanes(peaks, [](F32 a, F32 b) { return max(a, b); });
  return {peak, !any(~(min(lows[0], lows[1]) - peak > -kNearExpLimit))};
}

// The sums take the order that `sum_row` gives them.
template <typename Passes>
void softmax_short_rows(const float* from, float* to, size_t length, size_t rows) {
  constexpr size_t kStride = ShortRows::kRows;
  ShortRows block;
  for (size_t first = 0; first < rows; first += kStride) {
    const size_t count = min(kStride, rows - first);
    block.read(from + first * length, length, count);
    for (size_t row = 0; row < count; row += kLanes) {
      float* values = &block.columns[0][0] + row;
      F32 peak = splat(kLowest);
      for (size_t i = 0; i < length; ++i) peak = max(load<F32>(values + i * kStride), peak);
      Passes terms = {values, values, peak};
      F32 sums[kLongestShortRow];
      sums[0] = F32{};
      for (size_t i = 0; i < length; ++i) sums[i] = terms.start(i * kStride, kLanes);
      for (size_t half = kPacketLanes, size = length; half > 0; size = min(size, half), half /= 2) {
        for (size_t i = half; i < size; ++i) sums[i - half] += sums[i];
      }
      DoubleSums total;
      total.add(sums[0]);
      const F32 shared = terms.of_columns(total);
      for (size_t i = 0; i < length; ++i) terms.finish(i * kStride, kLanes, shared);
    }
    block.write(to + first * length, length, count);
  }
}

template <typename Passes>
void softmax_rows(const float* from, float* to, size_t length, size_t rows) {
  if (length <= kLongestShortRow && rows >= kLanes)
    return softmax_short_rows<Passes>(from, to, length, rows);
  const size_t batch = length <= kShortRow ? kLanes : 1;
  for (size_t first = 0; first < rows; first += batch) {
    const float* input = from + first * length;
    float* output = to + first * length;
    const size_t taken = min(batch, rows - first);
    RowRange ranges[kLanes];
    float shared[kLanes] = {};
    for (size_t row = 0; row < taken; ++row) ranges[row] = range_of(input + row * length, length);
    for (size_t row = 0; row < taken; ++row) {
      Passes terms = {input + row * length, output + row * length, splat(ranges[row].peak)};
      const auto sum = [&]<bool IsNear>() LOWBIT_INLINE_LAMBDA {
        return sum_row(length, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
          // This pass computes for long enough to hide the fetching of the other two passes'
          // memory.
          if (offset % kPacketLanes == 0) {
            __builtin_prefetch(input + (row + taken) * length + offset, 0, 2);
            __builtin_prefetch(terms.output + offset + (Passes::kKeepsTerms ? taken * length : 0),
                               0, 2);
          }
          return terms.template start<IsNear>(offset, count);
        });
      };
      const double total = ranges[row].is_narrow ? sum.template operator()<true>()
                                                 : sum.template operator()<false>();
      shared[row] = terms.summary(total);
    }
    store(shared, Passes::of_rows(load<F32>(shared)));
    for (size_t row = 0; row < taken; ++row) {
      const Passes terms = {input + row * length, output + row * length, splat(ranges[row].peak)};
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
