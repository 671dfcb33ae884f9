#include "kernels/attention/attention.h"

#include "kernels/body.h"
#include "kernels/row_sum.h"
#include "simd/math.h"

namespace lowbit::kernels {
namespace {

constexpr float kLowest = -__builtin_inff();

void pack(const float* from, size_t stride, size_t rows, size_t columns, float* to) {
  for (size_t row = 0; row < rows; ++row, from += stride) {
    for_each_piece<kLanes>(columns, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
      store(to, load_lanes(from + at, count));
      to += kLanes;
    });
  }
}

void scale(const ScoreBand& band, const float* factors, float* to, const size_t* offsets) {
  const auto [scores, stride, rows, length] = band;
  for (size_t row = 0; row < rows; ++row) {
    const float* from = scores + row * stride;
    float* place = to + offsets[row];
    const F32 factor = splat(factors[row]);
    for_each_piece<kLanes>(length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
      store_lanes(place + at, fma(load<F32>(from + at), factor, F32{}), count);
    });
  }
}

// `edit(scores, mask)` gives the new scores.
template <typename T, typename Edit>
LOWBIT_INLINE void apply_mask(const ScoreBand& band, const BandMask<T>& mask, const Edit& edit) {
  const auto [first, stride, rows, length] = band;
  const bool is_broadcast = mask.stride == 0;
  for (size_t row = 0; row < rows; ++row) {
    float* scores = first + row * stride;
    const T* values = mask.values + mask.offsets[row];
    if (is_broadcast) {
      const auto value = splat(+*values);
      for (size_t at = 0; at < length; at += kLanes) {
        store(scores + at, edit(load<F32>(scores + at), value));
      }
      continue;
    }
    for_each_piece<kLanes>(length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
      store(scores + at, edit(load<F32>(scores + at), load_lanes(values + at, count)));
    });
  }
}

void cap(const ScoreBand& band, float limit) {
  for (size_t row = 0; row < band.rows; ++row) {
    float* scores = band.scores + row * band.stride;
    for (size_t at = 0; at < band.count; at += kLanes) {
      store(scores + at, tanh(load<F32>(scores + at) / limit) * limit);
    }
  }
}

void add(const ScoreBand& band, const BandMask<float>& mask, bool excludes) {
  // NaN equals nothing, which switches the test off without a branch.
  const F32 excluded = splat(excludes ? kLowest : __builtin_nanf(""));
  apply_mask(band, mask, [&](F32 score, F32 bias) LOWBIT_INLINE_LAMBDA {
    return bias == excluded ? bias : score + bias;
  });
}

void select(const ScoreBand& band, const BandMask<uint8_t>& mask, bool keep, float fill) {
  const I32 kept = splat(int32_t{keep ? 0 : -1});
  apply_mask(band, mask, [&](F32 score, I32 flags) LOWBIT_INLINE_LAMBDA {
    return (flags == 0) == kept ? score : splat(fill);
  });
}

// The largest weight is 1, so tiny ones cannot matter. They become 0, because multiplying with
// subnormal numbers is slow.
LOWBIT_INLINE F32 weight(F32 distance) { return distance < -64.0F ? F32{} : decay(distance); }

LOWBIT_INLINE F32 load_scores(const float* from, size_t count) {
  const F32 scores = load<F32>(from);
  return count == kLanes ? scores : (first_lanes(count) ? scores : splat(kLowest));
}

// The maximum may overlook a NaN, which still reaches the total.
LOWBIT_INLINE void raise_peak(const float* scores, size_t length, RunningSoftmax& softmax) {
  F32 peaks = splat(softmax.peak);
  for_each_piece<kLanes>(length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    peaks = max(load_scores(scores + at, count), peaks);
  });
  const float peak = combine_within<kLanes / 2>(peaks, [](F32 a, F32 b) { return max(a, b); })[0];
  const bool stays = softmax.peak == kLowest || peak == softmax.peak;
  softmax.shrinkage = stays ? 1 : weight(splat(softmax.peak - peak))[0];
  softmax.peak = peak;
}

// All rows' maxima are found first, so that no row's exponentials wait for its maximum.
void weigh(const ScoreBand& band, RunningSoftmax* softmaxes) {
  float* scores = band.scores;
  const size_t stride = band.stride;
  const size_t rows = band.rows;
  const size_t length = band.count;
  for (size_t row = 0; row < rows; ++row) raise_peak(scores + row * stride, length, softmaxes[row]);
  for (size_t row = 0; row < rows; ++row, scores += stride) {
    RunningSoftmax& softmax = softmaxes[row];
    const F32 origin = splat(softmax.peak == kLowest ? 0 : softmax.peak);
    const double total = sum_row(length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
      const F32 weights = weight(load_scores(scores + at, count) - origin);
      store(scores + at, weights);
      return weights;
    });
    softmax.total = softmax.total * softmax.shrinkage + total;
  }
}

}  // namespace

LOWBIT_DEFINE_KERNELS(AttentionKernels, attention) = {
    .pack = pack, .scale = scale, .cap = cap, .add = add, .select = select, .weigh = weigh};

}  // namespace lowbit::kernels
