// Activations whose chain of dependent operations is too long for a core to overlap one vector with
// the next. Each is cut into stages, and a stage goes through a short run of vectors at a time.
#pragma once

#include "kernels/body.h"
#include "simd/math.h"

namespace lowbit::kernels {
namespace {

/// `earlier` is the result of the stage before, or `x` in the first.
using Stage = F32(F32 x, F32 earlier, F32 alpha);

template <Stage* First, Stage*... Rest>
LOWBIT_INLINE void run_stages(const float* input, const float* earlier, float* between,
                              float* output, size_t count, float alpha) {
  constexpr bool kIsLast = sizeof...(Rest) == 0;
  for (size_t i = 0; i < count; i += kLanes) {
    if constexpr (kIsLast) prefetch(input + i, 2 * kStoreLookahead);
    store((kIsLast ? output : between) + i,
          First(load<F32>(input + i), load<F32>(earlier + i), splat(alpha)));
  }
  if constexpr (!kIsLast) run_stages<Rest...>(input, between, between, output, count, alpha);
}

/// `count` is whole vectors.
template <Stage*... Stages>
LOWBIT_INLINE void in_stages(const float* input, float* output, size_t count, float alpha,
                             float /*beta*/) {
  constexpr size_t kRun = 32 * kLanes;
  alignas(kBytes) float between[kRun];
  for (size_t at = 0; at < count; at += kRun) {
    run_stages<Stages...>(input + at, input + at, between, output + at, min(kRun, count - at),
                          alpha);
  }
}

// Sigmoid is 1 / (1 + e^-x), within 3 ULP; 0 from about -87.7 down. Swish is x sigmoid(alpha x).

LOWBIT_INLINE F32 decay_of_size(F32 /*x*/, F32 earlier, F32 /*alpha*/) {
  return decay(-abs(earlier));
}
LOWBIT_INLINE F32 finish_sigmoid(F32 x, F32 small, F32 /*alpha*/) { return sigmoid_from(x, small); }

LOWBIT_INLINE F32 start_swish(F32 x, F32 /*earlier*/, F32 alpha) { return decay(-abs(alpha * x)); }
LOWBIT_INLINE F32 finish_swish(F32 x, F32 small, F32 alpha) {
  return x * sigmoid_from(alpha * x, small);
}

// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2`, within 2e-7 |x|.

LOWBIT_INLINE F32 start_gelu_tanh(F32 x, F32 /*earlier*/, F32 /*alpha*/) {
  return x * fma(x * x, splat(0.0713548163F), splat(1.59576912F));
}
LOWBIT_INLINE F32 finish_gelu_tanh(F32 x, F32 small, F32 /*alpha*/) {
  return x * sigmoid_from(x, small);
}

// Erf is within 3 ULP.

/// Where erf reaches 1 in f32.
constexpr float kErfLimit = 4;

/// log(1 - erf(t)) for t from 0 to `kErfLimit`, fitted for the least relative error in erf.
LOWBIT_INLINE F32 log_erfc(F32 t) {
  // With -t kept apart, the leading coefficient is small and so rounds less.
  return fma(t,
             polynomial(t, {-0x1.54ecacp-15F, 0x1.8efb48p-12F, -0x1.47c0e6p-10F, -0x1.b3d4f4p-13F,
                            0x1.3c97b0p-6F, -0x1.a52152p-4F, -0x1.45f296p-1F, -0x1.06ebaep-3F}),
             -t);
}

LOWBIT_INLINE F32 start_erf(F32 x, F32 /*earlier*/, F32 /*alpha*/) {
  return log_erfc(min(splat(kErfLimit), abs(x)));
}
LOWBIT_INLINE F32 finish_erf(F32 x, F32 logarithm, F32 /*alpha*/) {
  return with_sign_of(x, abs(decay_minus_one(logarithm)));
}

// `x * (1 + erf(x / sqrt(2))) / 2`, within 2e-7 |x|.

constexpr float kRootOfHalf = 0.70710678F;

LOWBIT_INLINE F32 start_gelu(F32 x, F32 /*earlier*/, F32 /*alpha*/) {
  return log_erfc(min(splat(kErfLimit), abs(x) * kRootOfHalf));
}
LOWBIT_INLINE F32 finish_gelu(F32 x, F32 logarithm, F32 /*alpha*/) {
  const SplitExp split = split_exp(logarithm);
  const F32 tail = abs(x) * kRootOfHalf < kErfLimit
                       ? split.fraction() * power_of_two(split.exponent - 1)
                       : F32{};
  return x * (x < 0.0F ? tail : 1.0F - tail);
}

}  // namespace
}  // namespace lowbit::kernels
