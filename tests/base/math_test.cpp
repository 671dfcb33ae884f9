// The f64 functions, against the C library's in long double, which has at least 11 bits more.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "base/math/functions.h"

namespace lowbit::test {
namespace {

using Limits = std::numeric_limits<double>;

struct Function {
  const char* name;
  double (*tested)(double);
  long double (*exact)(long double);
  double most_error = 1;
};

const Function kFunctions[] = {
    {"exp", math::exp, expl},       {"expm1", math::expm1, expm1l}, {"log", math::log, logl},
    {"log1p", math::log1p, log1pl}, {"sin", math::sin, sinl},       {"cos", math::cos, cosl},
    {"tan", math::tan, tanl},       {"asin", math::asin, asinl},    {"acos", math::acos, acosl},
    {"atan", math::atan, atanl},    {"sinh", math::sinh, sinhl},    {"cosh", math::cosh, coshl},
    {"tanh", math::tanh, tanhl},    {"asinh", math::asinh, asinhl}, {"acosh", math::acosh, acoshl},
    {"atanh", math::atanh, atanhl}, {"erf", math::erf, erfl},       {"erfc", math::erfc, erfcl, 2}};

/// Infinite for a wrong sign, even of zero, and for a wrong NaN or infinity.
double ulp_error(double actual, long double exact) {
  const auto rounded = static_cast<double>(exact);
  if (std::isnan(actual) || std::isnan(rounded)) {
    return std::isnan(actual) && std::isnan(rounded) ? 0 : INFINITY;
  }
  if (std::signbit(actual) != std::signbit(rounded)) return INFINITY;
  if (std::isinf(actual) || std::isinf(rounded)) return actual == rounded ? 0 : INFINITY;
  const int exponent = std::max(std::ilogb(exact), -1022);
  return static_cast<double>(std::ldexp(std::abs(actual - exact), 52 - exponent));
}

/// The special values, and those around each point where a function changes its method or
/// overflows.
std::vector<double> edges() {
  constexpr double kNearestToAQuarterTurn = 0x1.6ac5b262ca1ffp849;
  std::vector<double> values = {NAN};
  for (const double edge : {0.0,          Limits::min(), 0x1p-54,
                            0x1p-27,      0x1p-20,       0x1p-5,
                            0.5,          0.75,          std::numbers::pi / 4,
                            1.0,          1.5,           2.0,
                            3.0,          6.0,           22.0,
                            27.2,         50.0,          709.78,
                            710.47,       745.13,        750.0,
                            0x1p23,       0x1p30,        0x1p52,
                            0x1p53,       0x1p60,        kNearestToAQuarterTurn,
                            Limits::max()}) {
    for (const double x : {std::nextafter(edge, 0), edge, std::nextafter(edge, INFINITY)}) {
      values.insert(values.end(), {x, -x});
    }
  }
  return values;
}

class Inputs {
 public:
  /// From -1 to 1.
  double uniform() { return static_cast<double>(static_cast<int64_t>(random_())) * 0x1p-63; }

  double next() {
    switch (below(7)) {
      case 0:
        return std::bit_cast<double>(random_());
      case 1:
        return uniform();
      case 2:
        return uniform() * 7;
      case 3:
        return uniform() * 760;
      case 4:
        return scaled(below(128) - 64);
      case 5:
        return 1 + scaled(-below(53));
      default:
        return std::rint(scaled(below(30))) * (std::numbers::pi / 2);
    }
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  double scaled(int exponent) { return std::ldexp(uniform(), exponent); }

  std::mt19937_64 random_{1};
};

class Math : public testing::Test {
 protected:
  void SetUp() override {
    if (std::numeric_limits<long double>::digits < 64) GTEST_SKIP() << "long double is too short";
  }

  static void expect_stated_errors(int count) {
    for (const Function& function : kFunctions) {
      Inputs inputs;
      double worst = 0;
      for (int i = 0; i < count; ++i) {
        const double x = inputs.next();
        worst = std::max(worst, ulp_error(function.tested(x), function.exact(x)));
        ASSERT_LE(worst, function.most_error) << function.name << " of " << std::hexfloat << x;
      }
      RecordProperty(function.name, testing::PrintToString(worst));
    }
  }

  static void expect_stated_error_of_pow(int count) {
    Inputs inputs;
    double worst = 0;
    for (int i = 0; i < count; ++i) {
      const double x = inputs.next();
      // The first exponent spreads the results over the whole range.
      for (const double y :
           {inputs.uniform() * 750 / std::log(std::abs(x)), std::rint(inputs.uniform() * 20)}) {
        worst = std::max(worst, ulp_error(math::pow(x, y), powl(x, y)));
        ASSERT_LE(worst, 1) << std::hexfloat << x << " to the " << y;
      }
    }
    RecordProperty("pow", testing::PrintToString(worst));
  }
};

TEST_F(Math, StaysWithinItsStatedErrors) {
  expect_stated_errors(10000);
  expect_stated_error_of_pow(10000);
}

// Slow, so only `make check-all` runs it.
TEST_F(Math, DISABLED_StaysWithinItsStatedErrorsOnManyDoubles) {
  expect_stated_errors(10000000);
  expect_stated_error_of_pow(10000000);
}

TEST_F(Math, IsRightAtTheEdges) {
  const std::vector<double> values = edges();
  for (const double x : values) {
    for (const Function& function : kFunctions) {
      EXPECT_LE(ulp_error(function.tested(x), function.exact(x)), function.most_error)
          << function.name << " of " << std::hexfloat << x;
    }
    for (const double y : values) {
      ASSERT_LE(ulp_error(math::pow(x, y), powl(x, y)), 1) << std::hexfloat << x << " to the " << y;
    }
  }
}

// Pow of an integer and a float truncates, so the least error below would cost a whole unit.
TEST_F(Math, PowersThatADoubleHoldsAreExact) {
  for (int64_t base = 2; base < 300; ++base) {
    int exponent = 1;
    for (int64_t power = base; power < int64_t{1} << 53; power *= base, ++exponent) {
      ASSERT_EQ(math::pow(static_cast<double>(base), exponent), static_cast<double>(power));
    }
  }
  for (int exponent = -1074; exponent < 1024; ++exponent) {
    ASSERT_EQ(math::pow(2, exponent), std::ldexp(1.0, exponent));
  }
}

}  // namespace
}  // namespace lowbit::test
