// What has no kernel is converted, a chunk at a time, to the 64-bit type of its kind. That takes
// three loops for a function instead of one for each type.
#include "ops/elementwise/pairwise.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "ops/element_types.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/pair_formulas.h"
#include "ops/elementwise/unary.h"

namespace lowbit::ops {
namespace {

using kernels::BinaryOperand;
using kernels::BinaryRows;

constexpr size_t kPairChunk = 256;

const std::byte* address_of(BinaryOperand operand, size_t row, size_t column, size_t size) {
  return static_cast<const std::byte*>(operand.data) +
         (row * operand.row_stride + (operand.repeats ? 0 : column)) * size;
}

/// Reads and writes chunks of any types as `Wide`.
template <typename Wide>
class WideRows {
 public:
  using Loop = void(Wide* a, const Wide* b, size_t count);

  WideRows(Loop* loop, const BroadcastSpec& spec, const kernels::Table& table)
      : loop_(loop),
        a_(spec.inputs[0], dtype_of<Wide>(), table),
        b_(spec.inputs[1], dtype_of<Wide>(), table),
        output_(dtype_of<Wide>(), spec.output, table) {}

  void operator()(const BinaryRows& task) const {
    const size_t size = element_size(output_.to());
    Wide a[kPairChunk];
    Wide b[kPairChunk];
    for (size_t row = 0; row < task.rows; ++row) {
      for (size_t column = 0; column < task.columns; column += kPairChunk) {
        const size_t count = std::min(kPairChunk, task.columns - column);
        const auto read = [&](const Converter& widen, BinaryOperand operand, Wide* values) {
          widen(address_of(operand, row, column, element_size(widen.from())), values,
                operand.repeats ? 1 : count);
          if (operand.repeats) std::fill(values + 1, values + count, values[0]);
        };
        read(a_, task.a, a);
        read(b_, task.b, b);
        loop_(a, b, count);
        output_(a, static_cast<std::byte*>(task.output) + (row * task.columns + column) * size,
                count);
      }
    }
  }

 private:
  Loop* loop_;
  Converter a_;
  Converter b_;
  Converter output_;
};

template <typename Wide, auto Formula>
void loop(Wide* a, const Wide* b, size_t count) {
  for (size_t i = 0; i < count; ++i) a[i] = static_cast<Wide>(Formula(a[i], b[i]));
}

template <typename T>
typename WideRows<T>::Loop* loop_of(PairFunction function) {
  using enum PairFunction;
  // clang-format off
  switch (function) {
    case equal: return loop<T, [](T a, T b) { return a == b; }>;
    case less: return loop<T, [](T a, T b) { return a < b; }>;
    case less_or_equal: return loop<T, [](T a, T b) { return a <= b; }>;
    case unordered: return loop<T, [](T a, T b) { return std::isnan(a) || std::isnan(b); }>;
    case minimum: return loop<T, least<T>>;
    case maximum: return loop<T, greatest<T>>;
    case prelu: return loop<T, [](T a, T b) { return is_negative(a) ? product(a, b) : a; }>;
    case power: return loop<T, raised<T>>;
    case remainder: return loop<T, truncated_remainder<T>>;
    case modulo: return loop<T, floored_remainder<T>>;
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    switch (function) {
      case bitwise_and: return loop<T, [](T a, T b) { return a & b; }>;
      case bitwise_or: return loop<T, [](T a, T b) { return a | b; }>;
      case bitwise_xor: return loop<T, [](T a, T b) { return a ^ b; }>;
      case shift_left: return loop<T, shifted_left<T>>;
      case shift_right: return loop<T, shifted_right<T>>;
      default: break;
    }
  }
  // clang-format on
  fail(ErrorCode::unsupported, "there are no bitwise operations on floats");
}

/// `base` holds the bits of a u64, so it is never -1.
int64_t unsigned_raised(int64_t base, int64_t exponent) {
  return base < 0 && exponent < 0 ? 0 : raised(base, exponent);
}

BinaryRowsFunction wide_rows(PairFunction function, const BroadcastSpec& spec,
                             const kernels::Table& table) {
  if (is_float(spec.inputs[0]) || is_float(spec.inputs[1])) {
    return WideRows<double>(loop_of<double>(function), spec, table);
  }
  // Only a power's types can differ, and of those the exponent's sign matters.
  if (spec.inputs[1] == DType::u64) {
    return WideRows<uint64_t>(loop_of<uint64_t>(function), spec, table);
  }
  if (spec.inputs[0] == DType::u64) {
    return WideRows<int64_t>(loop<int64_t, unsigned_raised>, spec, table);
  }
  return WideRows<int64_t>(loop_of<int64_t>(function), spec, table);
}

/// Hands rows with one common exponent to the kernels of that power.
BinaryRowsFunction with_common_powers(const BroadcastSpec& spec, const kernels::Table& table) {
  using enum UnaryFunction;
  std::vector<std::pair<double, ElementMap>> powers;
  for (const auto& [exponent, function] :
       {std::pair(2.0, square), {3.0, cube}, {0.5, half_power}, {-1.0, reciprocal}}) {
    powers.emplace_back(exponent, unary_map({function}, spec.output, table));
  }
  return [powers, general = spec.rows, widen = Converter(spec.inputs[1], DType::f64, table),
          size = element_size(spec.output)](const BinaryRows& task) {
    if (!task.b.repeats || task.b.row_stride != 0 || task.a.repeats) return general(task);
    double exponent = 0;
    widen(task.b.data, &exponent, 1);
    const auto power = std::find_if(powers.begin(), powers.end(),
                                    [&](const auto& entry) { return entry.first == exponent; });
    if (power == powers.end()) return general(task);
    for (size_t row = 0; row < task.rows; ++row) {
      power->second.run(address_of(task.a, row, 0, size),
                        static_cast<std::byte*>(task.output) + row * task.columns * size,
                        task.columns);
    }
  };
}

/// Empty if there is no kernel.
BinaryRowsFunction vector_rows(PairFunction function, DType type,
                               const kernels::BinaryKernels& kernels) {
  using enum PairFunction;
  if (!is_vector_float(type)) return {};
  if (is_comparison(function)) {
    const kernels::Outcomes outcomes = {.less = function == less || function == less_or_equal,
                                        .equal = function == equal || function == less_or_equal,
                                        .unordered = function == unordered};
    return [=, kernel = kernels.compare[type]](const BinaryRows& rows) { kernel(rows, outcomes); };
  }
  const auto unclamped = [type](const auto& family) -> BinaryRowsFunction {
    return [kernel = family[type]](const BinaryRows& rows) { kernel(rows, -HUGE_VALF, HUGE_VALF); };
  };
  if (function == minimum) return unclamped(kernels.minimum);
  if (function == maximum) return unclamped(kernels.maximum);
  if (function == prelu) return unclamped(kernels.prelu);
  if (function == power) return unclamped(kernels.power);
  return {};
}

template <size_t Size>
void select_rows(const BinaryRows& task) {
  auto* output = static_cast<std::byte*>(task.output);
  for (size_t row = 0; row < task.rows; ++row) {
    for (size_t column = 0; column < task.columns; ++column, output += Size) {
      const bool is_true = *address_of(task.condition, row, column, 1) != std::byte{0};
      std::memmove(output, address_of(is_true ? task.a : task.b, row, column, Size), Size);
    }
  }
}

}  // namespace

std::unique_ptr<Prepared> prepare_pairwise(PairFunction function, DType a, DType b,
                                           const kernels::Table& table) {
  using enum PairFunction;
  require(a == b || function == power, "the inputs are ", a, " and ", b, ", but must be alike");
  BroadcastSpec spec = {
      .kernel = text("pairwise/", table.isa),
      .rows = a == b ? vector_rows(function, a, table.binary) : nullptr,
      .inputs = {a, b},
      .output = is_comparison(function) ? DType::boolean : a,
      .divides_integers = (function == remainder || function == modulo) && !is_float(a)};
  if (!spec.rows) {
    spec.kernel = "pairwise/loop";
    spec.rows = wide_rows(function, spec, table);
  }
  if (function == power) spec.kernel = "power";
  if (function == power && is_vector_float(a)) spec.rows = with_common_powers(spec, table);
  return prepare_broadcast(std::move(spec));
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
