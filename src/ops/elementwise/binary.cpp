// A new function takes an enumerator, a case in `implementation_of` with its formula for plain
// loops, and a kernel in kernels/binary.
#include "ops/elementwise/binary.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "base/float_mode.h"
#include "ops/element_types.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/pair_formulas.h"

namespace lowbit::ops {
namespace {

template <typename T>
T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    if (b == -1) return static_cast<T>(0 - wrapping(a));  // The least value would trap.
  }
  return static_cast<T>(a / b);
}

template <typename T, typename Formula>
void plain_rows(const kernels::BinaryRows& task) {
  const size_t a_step = task.a.repeats ? 0 : 1;
  const size_t b_step = task.b.repeats ? 0 : 1;
  for (size_t row = 0; row < task.rows; ++row) {
    const T* a = static_cast<const T*>(task.a.data) + row * task.a.row_stride;
    const T* b = static_cast<const T*>(task.b.data) + row * task.b.row_stride;
    T* output = static_cast<T*>(task.output) + row * task.columns;
    for (size_t i = 0; i < task.columns; ++i) {
      output[i] = static_cast<T>(Formula{}(a[i * a_step], b[i * b_step]));
    }
  }
}

struct Implementation {
  std::string name;
  BinaryRowsFunction rows;
};

Implementation implementation_of(const BinarySpec& spec, const kernels::Table& table) {
  const auto choose = [&]<typename Formula>(const char* name, const auto& vectorised,
                                            Formula /*formula*/) -> Implementation {
    if (is_vector_float(spec.type)) {
      return {text(name, "/", table.isa),
              [kernel = vectorised[spec.type], bounds = spec.bounds](
                  const kernels::BinaryRows& rows) { kernel(rows, bounds.min, bounds.max); }};
    }
    return {text(name, "/loop"),
            with_plain_type(spec.type, []<typename T>(T) { return &plain_rows<T, Formula>; })};
  };
  switch (spec.function) {
    case BinaryFunction::add:
      return choose("add", table.binary.add,
                    [](auto a, auto b) { return wrapping(a) + wrapping(b); });
    case BinaryFunction::subtract:
      return choose("subtract", table.binary.subtract,
                    [](auto a, auto b) { return wrapping(a) - wrapping(b); });
    case BinaryFunction::multiply:
      return choose("multiply", table.binary.multiply,
                    [](auto a, auto b) { return wrapping(a) * wrapping(b); });
    case BinaryFunction::divide:
      break;
  }
  return choose("divide", table.binary.divide, [](auto a, auto b) { return quotient(a, b); });
}

void check_quantized(const QuantizedBinarySpec& spec) {
  for (const auto& [encoding, role] :
       {std::pair(spec.a, "the first input"), std::pair(spec.b, "the second input"),
        std::pair(spec.output, "the output")}) {
    require(is_8_bit(encoding.type), role, " is ", encoding.type, ", but must be u8 or s8");
    check_encoding(encoding, role);
  }
  check_bounds(spec.bounds);
}

kernels::FactorParams factor_params(const Encoding& encoding) {
  const uint8_t flip = sign_flip(encoding.type);
  return {flip, encoding.zero_point + flip};
}

}  // namespace

std::unique_ptr<Prepared> prepare_binary(const BinarySpec& spec, const kernels::Table& table) {
  check_bounds(spec.bounds);
  const bool unbounded = spec.bounds.min == Bounds{}.min && spec.bounds.max == Bounds{}.max;
  require(unbounded || is_vector_float(spec.type), "an output range needs f32 or f16, not ",
          spec.type);
  auto [name, rows] = implementation_of(spec, table);
  return prepare_broadcast({std::move(name),
                            std::move(rows),
                            {spec.type, spec.type},
                            spec.type,
                            spec.function == BinaryFunction::divide && !is_float(spec.type)});
}

std::unique_ptr<Prepared> prepare_quantized_add(const QuantizedBinarySpec& spec,
                                                const kernels::Table& table) {
  const DefaultFloatMode mode;
  check_quantized(spec);
  const float sign = spec.subtracts ? -1.0F : 1.0F;
  const kernels::QuantizedAddParams params = {
      {spec.a.zero_point, add_factor(spec.a, spec.output)},
      {spec.b.zero_point, sign * add_factor(spec.b, spec.output)},
      byte_range(spec.output, spec.bounds)};
  kernels::QuantizedAdd* kernel =
      table.binary
          .quantized_add[spec.a.type == DType::s8 ? 1 : 0][spec.b.type == DType::s8 ? 1 : 0];
  return prepare_broadcast({text("quantized-add/", table.isa),
                            [=](const kernels::BinaryRows& rows) { kernel(rows, params); },
                            {spec.a.type, spec.b.type},
                            spec.output.type});
}

std::unique_ptr<Prepared> prepare_quantized_multiply(const QuantizedBinarySpec& spec,
                                                     const kernels::Table& table) {
  const DefaultFloatMode mode;
  check_quantized(spec);
  // An infinite scale would turn a product of zero into NaN.
  const double scale = std::min(double{spec.a.scale} * spec.b.scale / spec.output.scale,
                                double{std::numeric_limits<float>::max()});
  const kernels::QuantizedMultiplyParams params = {factor_params(spec.a), factor_params(spec.b),
                                                   static_cast<float>(scale),
                                                   byte_range(spec.output, spec.bounds)};
  kernels::QuantizedMultiply* kernel = table.binary.quantized_multiply;
  return prepare_broadcast({text("quantized-multiply/", table.isa),
                            [=](const kernels::BinaryRows& rows) { kernel(rows, params); },
                            {spec.a.type, spec.b.type},
                            spec.output.type});
}

}  // namespace lowbit::ops
