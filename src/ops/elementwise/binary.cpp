#include "ops/elementwise/binary.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/float_mode.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/fallback/binary.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

using kernels::BinaryRows;

/// For reports, in the order of BinaryFunction.
constexpr std::array kFunctionNames = {
    "add",         "subtract",  "multiply", "divide",        "minimum",  "maximum", "prelu",
    "power",       "remainder", "modulo",   "and",           "or",       "xor",     "shift-left",
    "shift-right", "equal",     "less",     "less-or-equal", "unordered"};

/// For f32. Where the exponent is a scalar, there may be a much faster unary kernel for it.
BinaryRowsFunction with_common_powers(const BroadcastSpec& spec, const kernels::Table& table) {
  return [&table, general = spec.rows,
          widen = Converter(spec.inputs[1], DType::f64, table)](const BinaryRows& task) {
    if (!task.b.repeats || task.b.row_stride != 0 || task.a.repeats) return general(task);
    double exponent = 0;
    widen(task.b.data, &exponent, 1);
    const std::optional<UnaryFunction> function = power_function(exponent);
    if (!function) return general(task);
    kernels::FloatUnary* kernel = unary_kernel(*function, table);
    for (size_t row = 0; row < task.rows; ++row) {
      kernel(static_cast<const float*>(task.a.data) + row * task.a.row_stride,
             static_cast<float*>(task.output) + row * task.columns, task.columns, 1, 1);
    }
  };
}

/// Empty if there is no kernel.
BinaryRowsFunction vector_rows(const BinarySpec& spec, const kernels::BinaryKernels& kernels) {
  using enum BinaryFunction;
  const BinaryFunction function = spec.function;
  if (spec.type != DType::f32 || spec.second_type.value_or(spec.type) != spec.type) return {};
  if (is_comparison(function)) {
    const kernels::Outcomes outcomes = {.less = function == less || function == less_or_equal,
                                        .equal = function == equal || function == less_or_equal,
                                        .unordered = function == unordered};
    return [=, kernel = kernels.compare](const BinaryRows& rows) { kernel(rows, outcomes); };
  }
  const std::array clamping = {kernels.add,     kernels.subtract, kernels.multiply, kernels.divide,
                               kernels.minimum, kernels.maximum,  kernels.prelu,    kernels.power};
  const auto index = static_cast<size_t>(function);
  if (index >= clamping.size()) return {};
  return [kernel = clamping[index], bounds = spec.bounds](const BinaryRows& rows) {
    kernel(rows, bounds.min, bounds.max);
  };
}

template <size_t Size>
void select_rows(const BinaryRows& task) {
  auto* output = static_cast<std::byte*>(task.output);
  for (size_t row = 0; row < task.rows; ++row) {
    for (size_t column = 0; column < task.columns; ++column, output += Size) {
      const bool is_true = *operand_address(task.condition, row, column, 1) != std::byte{0};
      std::memmove(output, operand_address(is_true ? task.a : task.b, row, column, Size), Size);
    }
  }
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
  using enum BinaryFunction;
  const BinaryFunction function = spec.function;
  const DType second = spec.second_type.value_or(spec.type);
  require(spec.type == second || function == power, "the inputs are ", spec.type, " and ", second,
          ", but must be alike");
  check_bounds(spec.bounds);
  const bool unbounded = spec.bounds.min == Bounds{}.min && spec.bounds.max == Bounds{}.max;
  require(unbounded || (is_arithmetic(function) && spec.type == DType::f32),
          "an output range needs arithmetic on f32, not ", spec.type);
  const bool divides = function == divide || function == remainder || function == modulo;
  BroadcastSpec loops = {.rows = vector_rows(spec, table.binary),
                         .inputs = {spec.type, second},
                         .output = is_comparison(function) ? DType::boolean : spec.type,
                         .divides_integers = divides && !is_float(spec.type)};
  loops.kernel =
      text(kFunctionNames[static_cast<size_t>(function)], "/", loops.rows ? table.isa : "loop");
  if (!loops.rows) loops.rows = fallback_binary_rows(function, loops, table);
  if (function == power && spec.type == DType::f32) loops.rows = with_common_powers(loops, table);
  return prepare_broadcast(std::move(loops));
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

std::unique_ptr<Prepared> prepare_select(DType type, const kernels::Table& table) {
  const size_t size = element_size(type);
  BroadcastSpec spec = {
      text("select/", table.isa), table.binary.select_words, {DType::boolean, type, type}, type};
  if (size != 4) {
    spec.kernel = "select/loop";
    spec.rows = size == 8 ? select_rows<8> : (size == 2 ? select_rows<2> : select_rows<1>);
  }
  return prepare_broadcast(std::move(spec));
}

}  // namespace lowbit::ops
