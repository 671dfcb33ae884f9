// Below 3/4, erf is a polynomial. From there on, erfc is e^(-x^2) times a function that changes
// slowly. Each polynomial is mpmath's `chebyfit`, at 160 bits, of the function and over the range
// that its comment gives.
#include "base/math/exponential.h"
#include "base/math/functions.h"

namespace lowbit::math {
namespace {

/// erf(x) / x - 1, in x^2 for x from 0 to 3/4.
constexpr double kErf[] = {-0x1.05364c48fa2d3p-30, 0x1.ef41d2b29a3a8p-27,  -0x1.5ec0e0bec99f7p-23,
                           0x1.b9dae461077e7p-20,  -0x1.f4d1d6286861cp-17, 0x1.f9a32306e0932p-14,
                           -0x1.c02db3ec9fd99p-11, 0x1.565bcd0e2c679p-8,   -0x1.b82ce31287ce6p-6,
                           0x1.ce2f21a042bc6p-4,   -0x1.812746b0379e7p-2,  0x1.06eba8214db69p-3};

/// erfc(x) e^(x^2), in x - 11/8 for x from 3/4 to 2. The constant term stands apart.
constexpr double kNear[] = {-0x1.c0a5598285741p-28, 0x1.a4f5bff86e5f6p-26,  -0x1.511b9ccacfbcbp-24,
                            0x1.2c553288686ap-22,   -0x1.07355f72fae0ap-20, 0x1.bdd48a442c172p-19,
                            -0x1.6f05b7abfabd5p-17, 0x1.254e653f9cc52p-15,  -0x1.c5fa6cecb1a24p-14,
                            0x1.535f59d5f63dfp-12,  -0x1.e8ae68af861ccp-11, 0x1.51ab9ff8694c8p-9,
                            -0x1.bdf24bccb1fbep-8,  0x1.17eba60d3776ep-6,   -0x1.4bcdb9d908398p-5,
                            0x1.701342cbcea29p-4,   -0x1.797a639d8129dp-3};
constexpr DoubleDouble kNearConstant = {0x1.5f88f52f3c76bp-2, -0x1.5263a1cef304dp-57};

/// x erfc(x) e^(x^2), in 1 / x - 1/4 for x from 2 to 28.
constexpr double kFar[] = {
    0x1.3068c2b0b7673p12, -0x1.fb48a1a60aa4cp11, -0x1.d6a7899467a72p6,  0x1.44aa68de94c96p10,
    -0x1.2881db8417369p9, 0x1.a1d6be887617ap5,   0x1.702d6d5ec8319p6,   -0x1.3482a5b7d638fp6,
    0x1.f08f2c6112a22p4,  0x1.80df1b3f62bdbp-5,  -0x1.318582e2ea209p3,  0x1.bcf64917250cap2,
    -0x1.ec1724bf5419cp0, -0x1.053733963ede6p0,  0x1.7a93457ed25e4p0,   -0x1.6a916c8afa093p-1,
    -0x1.90fd5617facdp-4, 0x1.a4f7a3ffe516bp-2,  -0x1.174f59c46daf9p-2, -0x1.cc2a32e49254dp-6,
    0x1.c1900888c829ap-3, -0x1.57a0492f04e6bp-3, -0x1.e9412fa33c748p-4};
constexpr DoubleDouble kFarConstant = {0x1.18932bf08e154p-1, 0x1.087a7bcc2d9bp-55};

constexpr double kTailStart = 0.75;
/// Where erf reaches 1, and where erfc reaches 0.
constexpr double kErfLimit = 6;
constexpr double kErfcLimit = 27.3;

/// erf(x) - x, for |x| below `kTailStart`.
double erf_excess(double x) { return x * polynomial(x * x, kErf); }

DoubleDouble erfc_without_decay(double x) {
  if (x < 2) return kNearConstant + DoubleDouble{(x - 1.375) * polynomial(x - 1.375, kNear)};
  const double offset = 1 / x - 0.25;
  return (kFarConstant + DoubleDouble{offset * polynomial(offset, kFar)}) / DoubleDouble{x};
}

/// erfc(x), for x from `kTailStart` on.
double tail(double x) {
  if (x >= kErfcLimit) return 0;
  Scaled result = precise_exp(-exact_product(x, x));
  result.fraction = result.fraction * erfc_without_decay(x);
  return result.rounded();
}

}  // namespace

double erf(double x) {
  const double size = std::abs(x);
  if (!(size >= kTailStart)) return x + erf_excess(x);
  return std::copysign(size < kErfLimit ? 1 - tail(size) : 1, x);
}

double erfc(double x) {
  if (!(std::abs(x) >= kTailStart)) return (exact_sum(1, -x) - DoubleDouble{erf_excess(x)}).high;
  return x > 0 ? tail(x) : 2 - tail(-x);
}

}  // namespace lowbit::math
