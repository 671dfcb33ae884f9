// A new function takes an enumerator, a case in `definition_of`, and a kernel if it is to be fast.
#include "ops/elementwise/unary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/math/functions.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

constexpr size_t kUnaryChunk = 512;
constexpr size_t kVectorGrain = 8192;
constexpr size_t kTableGrain = 32768;

struct Definition {
  const char* name;
  double (*formula)(double x, double alpha, double beta);
  kernels::FloatUnary* kernel = nullptr;
};

double logistic(double x) { return 1 / (1 + math::exp(-x)); }
double soft_plus(double x) { return std::max(x, 0.0) + math::log1p(math::exp(-std::abs(x))); }
double sign_of(double x) { return x > 0 ? 1 : (x < 0 ? -1 : std::abs(x)); }
double shrunk(double x, double limit, double bias) {
  return x < -limit ? x + bias : (x > limit ? x - bias : 0);
}
double tanh_gate(double x) {
  return logistic(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

Definition definition_of(UnaryFunction function, const kernels::UnaryKernels& kernels) {
#define LOWBIT_FORMULA(formula) \
  [](double x, [[maybe_unused]] double alpha, [[maybe_unused]] double beta) { return formula; }
#define LOWBIT_FAST(name, formula) \
  case UnaryFunction::name:        \
    return { #name, LOWBIT_FORMULA(formula), kernels.name }
#define LOWBIT_RARE(name, formula) \
  case UnaryFunction::name:        \
    return { #name, LOWBIT_FORMULA(formula) }
  switch (function) {
    LOWBIT_FAST(abs, std::abs(x));
    LOWBIT_FAST(negate, -x);
    LOWBIT_RARE(sign, sign_of(x));
    LOWBIT_FAST(round, std::nearbyint(x));
    LOWBIT_FAST(floor, std::floor(x));
    LOWBIT_FAST(ceil, std::ceil(x));
    LOWBIT_FAST(reciprocal, 1 / x);
    LOWBIT_FAST(square, x * x);
    LOWBIT_FAST(cube, math::pow(x, 3));
    LOWBIT_FAST(sqrt, std::sqrt(x));
    LOWBIT_FAST(half_power, math::pow(x, 0.5));
    LOWBIT_FAST(exp, math::exp(x));
    LOWBIT_FAST(expm1, math::expm1(x));
    LOWBIT_FAST(log, math::log(x));
    LOWBIT_FAST(log1p, math::log1p(x));
    LOWBIT_FAST(erf, math::erf(x));
    LOWBIT_FAST(sin, math::sin(x));
    LOWBIT_FAST(cos, math::cos(x));
    LOWBIT_FAST(tan, math::tan(x));
    LOWBIT_FAST(asin, math::asin(x));
    LOWBIT_FAST(acos, math::acos(x));
    LOWBIT_FAST(atan, math::atan(x));
    LOWBIT_FAST(sinh, math::sinh(x));
    LOWBIT_FAST(cosh, math::cosh(x));
    LOWBIT_FAST(tanh, math::tanh(x));
    LOWBIT_FAST(asinh, math::asinh(x));
    LOWBIT_FAST(acosh, math::acosh(x));
    LOWBIT_FAST(atanh, math::atanh(x));
    LOWBIT_FAST(sigmoid, logistic(x));
    LOWBIT_FAST(swish, x * logistic(alpha * x));
    LOWBIT_FAST(hard_sigmoid, std::clamp(alpha * x + beta, 0.0, 1.0));
    LOWBIT_FAST(hard_swish, x * std::clamp(alpha * x + beta, 0.0, 1.0));
    LOWBIT_FAST(gelu, x * math::erfc(-x / std::numbers::sqrt2) / 2);
    LOWBIT_FAST(gelu_tanh, x * tanh_gate(x));
    LOWBIT_FAST(leaky_relu, x < 0 ? alpha * x : x);
    LOWBIT_RARE(thresholded_relu, x > alpha ? x : 0);
    LOWBIT_FAST(elu, beta * (x < 0 ? alpha * math::expm1(x) : x));
    LOWBIT_FAST(celu, x < 0 ? alpha * math::expm1(x / alpha) : x);
    LOWBIT_FAST(softplus, soft_plus(x));
    LOWBIT_RARE(softsign, x / (1 + std::abs(x)));
    LOWBIT_FAST(mish, x * math::tanh(soft_plus(x)));
    LOWBIT_RARE(shrink, shrunk(x, alpha, beta));
  }
#undef LOWBIT_RARE
#undef LOWBIT_FAST
#undef LOWBIT_FORMULA
  fail(ErrorCode::invalid_argument, "there is no such function");
}

/// Applies `change(values, count)` to chunks of elements, converted to f64 and back.
template <typename Change>
auto through_f64(DType type, const kernels::Table& table, Change change) {
  return
      [=, widen = Converter(type, DType::f64, table), narrow = Converter(DType::f64, type, table),
       size = element_size(type)](const void* input, void* output, size_t total) {
        double values[kUnaryChunk];
        for (size_t first = 0; first < total; first += kUnaryChunk) {
          const size_t count = std::min(kUnaryChunk, total - first);
          widen(static_cast<const std::byte*>(input) + first * size, values, count);
          change(values, count);
          narrow(values, static_cast<std::byte*>(output) + first * size, count);
        }
      };
}

}  // namespace

ElementMap unary_map(UnaryFormula formula, DType type, const kernels::Table& table) {
  const Definition definition = definition_of(formula.function, table.unary);
  if (!definition.kernel || type != DType::f32) {
    const auto change = [=](double* values, size_t count) {
      for (size_t i = 0; i < count; ++i) {
        values[i] = definition.formula(values[i], formula.alpha, formula.beta);
      }
    };
    return {text(definition.name, "/loop"), type, type, through_f64(type, table, change),
            kUnaryChunk};
  }
  const auto run = [=](const void* input, void* output, size_t count) {
    definition.kernel(static_cast<const float*>(input), static_cast<float*>(output), count,
                      formula.alpha, formula.beta);
  };
  return {text(definition.name, "/", table.isa), type, type, run, kVectorGrain};
}

kernels::FloatUnary* unary_kernel(UnaryFunction function, const kernels::Table& table) {
  return definition_of(function, table.unary).kernel;
}

std::optional<UnaryFunction> power_function(double exponent) {
  using enum UnaryFunction;
  for (const auto& [known, function] :
       {std::pair(2.0, square), {3.0, cube}, {0.5, half_power}, {-1.0, reciprocal}}) {
    if (known == exponent) return function;
  }
  return {};
}

ElementMap look_up_map(const ByteTable& entries, const kernels::Table& table) {
  const auto run = [entries, kernel = table.unary.look_up](const void* input, void* output,
                                                           size_t count) {
    kernel(static_cast<const uint8_t*>(input), static_cast<uint8_t*>(output), count,
           entries.data());
  };
  return {text("look-up/", table.isa), DType::u8, DType::u8, run, kTableGrain};
}

}  // namespace lowbit::ops
