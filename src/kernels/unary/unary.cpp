#include "kernels/unary/unary.h"

#include "kernels/body.h"
#include "kernels/log1p.h"
#include "kernels/unary/hyperbolic.h"
#include "kernels/unary/look_up.h"
#include "kernels/unary/staged.h"
#include "simd/inverse_trigonometric.h"
#include "simd/math.h"
#include "simd/power.h"
#include "simd/trigonometric.h"

namespace lowbit::kernels {
namespace {

/// `Loop` takes whole vectors. The last, partial one is copied to a buffer and sent through the
/// same loop, so that each function is compiled only once.
template <FloatUnary Loop>
void with_tail(const float* input, float* output, size_t count, float alpha, float beta) {
  const size_t tail = count % kLanes;
  const size_t whole = count - tail;
  alignas(kBytes) float last[kLanes];
  if (tail > 0) store(last, load_lanes(input + whole, tail));
  const float* from = input;
  float* to = output;
  for (size_t length = whole;; from = to = last, length = kLanes) {
    Loop(from, to, length, alpha, beta);
    if (tail == 0) return;
    if (to == last) return store_lanes(output + whole, load<F32>(last), tail);
  }
}

template <F32 Function(F32, F32, F32)>
LOWBIT_INLINE void in_one_pass(const float* from, float* to, size_t count, float alpha,
                               float beta) {
  for (size_t i = 0; i < count; i += kLanes) {
    prefetch(from + i, 2 * kStoreLookahead);
    store(to + i, Function(load<F32>(from + i), splat(alpha), splat(beta)));
  }
}

template <F32 Function(F32, F32, F32)>
constexpr auto map = with_tail<in_one_pass<Function>>;  // NOLINT(readability-identifier-naming)

/// Adapts a function that takes no parameters.
template <F32 Function(F32)>
LOWBIT_INLINE F32 of_x(F32 x, F32 /*alpha*/, F32 /*beta*/) {
  return Function(x);
}

LOWBIT_INLINE F32 negate(F32 x) { return -x; }
LOWBIT_INLINE F32 reciprocal(F32 x) { return 1.0F / x; }
LOWBIT_INLINE F32 square(F32 x) { return x * x; }

LOWBIT_INLINE F32 round(F32 x) {
  const F32 size = abs(x);
  return size < 0x1p23F ? with_sign_of(x, size + 0x1p23F - 0x1p23F) : x;
}

LOWBIT_INLINE F32 floor(F32 x) {
  const F32 nearest = round(x);
  return nearest > x ? nearest - 1.0F : nearest;
}

LOWBIT_INLINE F32 ceil(F32 x) { return -floor(-x); }

LOWBIT_INLINE F32 expm1(F32 x) {
  const SplitExp split = split_exp(clamp(x, splat(-32.0F), splat(89.0F)));
  // Halved, because 2^128 does not fit a float. Tiny values would lose a bit to that.
  const F32 scale = power_of_two(split.exponent - 1);
  const F32 half = fma(scale * split.rest, split.slope, scale - 0.5F);
  return abs(x) < 0x1p-25F ? x : half + half;
}

LOWBIT_INLINE F32 hard_sigmoid(F32 x, F32 alpha, F32 beta) {
  return clamp(alpha * x + beta, F32{}, splat(1.0F));
}

LOWBIT_INLINE F32 hard_swish(F32 x, F32 alpha, F32 beta) {
  return x * hard_sigmoid(x, alpha, beta);
}

LOWBIT_INLINE F32 leaky_relu(F32 x, F32 alpha, F32 /*beta*/) { return x < 0.0F ? alpha * x : x; }

LOWBIT_INLINE F32 elu(F32 x, F32 alpha, F32 beta) {
  return beta * (x < 0.0F ? alpha * decay_minus_one(-abs(x)) : x);
}

LOWBIT_INLINE F32 celu(F32 x, F32 alpha, F32 /*beta*/) {
  // The quotient may underflow where the result is simply x.
  const F32 ratio = x / alpha;
  return ((x >= 0.0F) | (abs(ratio) < 0x1p-25F)) ? x : alpha * expm1(ratio);
}

LOWBIT_INLINE F32 softplus(F32 x) { return max(F32{}, x) + log1p(decay(-abs(x))); }

LOWBIT_INLINE F32 mish(F32 x) {
  // tanh(log(1 + e)) = n / (n + 2) with n = e (e + 2), which is 1 long before n overflows.
  const F32 e = exp(min(splat(20.0F), x));
  const F32 n = e * (e + 2.0F);
  return x * (n / (n + 2.0F));
}

LOWBIT_INLINE F32 real(F32 value) { return value; }
LOWBIT_INLINE F32 real(I32 value) { return to_float(value); }

template <typename From, typename To>
void convert(const void* input, void* output, size_t total) {
  for_each_piece<kLanes>(total, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
    store_lanes(static_cast<To*>(output) + offset,
                real(load_lanes(static_cast<const From*>(input) + offset, count)), count);
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(UnaryKernels, unary) = {
    .abs = map<of_x<abs>>,
    .negate = map<of_x<negate>>,
    .round = map<of_x<round>>,
    .floor = map<of_x<floor>>,
    .ceil = map<of_x<ceil>>,
    .reciprocal = map<of_x<reciprocal>>,
    .square = map<of_x<square>>,
    .cube = map<of_x<cube>>,
    .sqrt = map<of_x<sqrt>>,
    .half_power = map<of_x<half_power>>,
    .exp = map<of_x<exp>>,
    .expm1 = map<of_x<expm1>>,
    .log = map<of_x<log>>,
    .log1p = map<of_x<log1p>>,
    .erf = with_tail<in_stages<start_erf, finish_erf>>,
    .sin = map<of_x<sin>>,
    .cos = map<of_x<cos>>,
    .tan = map<of_x<tan>>,
    .asin = map<of_x<asin>>,
    .acos = map<of_x<acos>>,
    .atan = map<of_x<atan>>,
    .sinh = map<of_x<sinh>>,
    .cosh = map<of_x<cosh>>,
    .tanh = map<of_x<tanh>>,
    .asinh = map<of_x<asinh>>,
    .acosh = map<of_x<acosh>>,
    .atanh = map<of_x<atanh>>,
    .sigmoid = with_tail<in_stages<decay_of_size, finish_sigmoid>>,
    .swish = with_tail<in_stages<start_swish, finish_swish>>,
    .hard_sigmoid = map<hard_sigmoid>,
    .hard_swish = map<hard_swish>,
    .gelu = with_tail<in_stages<start_gelu, finish_gelu>>,
    .gelu_tanh = with_tail<in_stages<start_gelu_tanh, decay_of_size, finish_gelu_tanh>>,
    .leaky_relu = map<leaky_relu>,
    .elu = map<elu>,
    .celu = map<celu>,
    .softplus = map<of_x<softplus>>,
    .mish = map<of_x<mish>>,
    .to_f32 = {convert<float, float>, convert<Half, float>, convert<uint8_t, float>,
               convert<int8_t, float>},
    .s32_to_f32 = convert<int32_t, float>,
    .f32_to_f16 = convert<float, Half>,
    .look_up = look_up};

}  // namespace lowbit::kernels
