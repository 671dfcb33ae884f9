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

void scale(const PiecewiseRow& arguments, float factor) {
  PiecewiseRow row = arguments;
  for (size_t done = 0, index = 0; done < row.count; done += row.piece, ++index) {
    const float* from = row.from + index * row.from_stride;
    float* to = row.to + index * row.to_stride;
    const auto copy = [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
      store_lanes(to + at, fma(load<F32>(from + at), splat(factor), F32{}), count);
    };
    for_each_piece<kLanes>(min(row.piece, row.count - done), copy);
  }
}

template <typename Edit>
LOWBIT_INLINE void edit_scores(float* scores, size_t length, const Edit& edit) {
  for_each_piece<kLanes>(length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    store(scores + at, edit(load<F32>(scores + at), at, count));
  });
}

void cap(float* scores, size_t length, float limit) {
  edit_scores(scores, length, [&](F32 score, size_t /*at*/, size_t /*count*/) LOWBIT_INLINE_LAMBDA {
    return tanh(score / limit) * limit;
  });
}

void add(float* scores, size_t length, const float* mask, size_t step, bool excludes) {
  edit_scores(scores, length, [&](F32 score, size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const F32 bias = step == 0 ? splat(*mask) : load_lanes(mask + at, count);
    return excludes ? (bias == kLowest ? bias : score + bias) : score + bias;
  });
}

void select(float* scores, size_t length, const uint8_t* mask, size_t step, bool keep, float fill) {
  const I32 kept = splat(int32_t{keep ? 0 : -1});
  edit_scores(scores, length, [&](F32 score, size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const I32 flags = step == 0 ? splat(int32_t{*mask}) : load_lanes(mask + at, count);
    return (flags == 0) == kept ? score : splat(fill);
  });
}

// Weights that cannot matter beside the peak's 1 would make subnormal products, which are slow.
LOWBIT_INLINE F32 weight(F32 distance) { return distance < -64.0F ? F32{} : decay(distance); }

LOWBIT_INLINE F32 load_scores(const float* from, size_t count) {
  const F32 scores = load<F32>(from);
  return count == kLanes ? scores : (first_lanes(count) ? scores : splat(kLowest));
}

// The peak may miss a NaN, since the total will not.
LOWBIT_INLINE void raise_peak(const float* scores, size_t length, RunningSoftmax& softmax) {
  F32 peaks = splat(softmax.peak);
  for_each_piece<kLanes>(length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    peaks = max(load_scores(scores + at, count), peaks);
  });
  const float peak = fold_within<kLanes / 2>(peaks, [](F32 a, F32 b) { return max(a, b); })[0];
  const bool stays = softmax.peak == kLowest || peak == softmax.peak;
  softmax.shrinkage = stays ? 1 : weight(splat(softmax.peak - peak))[0];
  softmax.peak = peak;
}

// With all peaks found first, no row's exponentials wait for the chain of its maximum.
void weigh(float* scores, size_t stride, size_t rows, size_t length, RunningSoftmax* softmaxes) {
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
