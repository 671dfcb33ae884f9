// Add, subtract, multiply and divide have a loop for each type. The rarer functions convert a chunk
// at a time to f64, s64 or u64, so that each needs only three loops.
#include "ops/fallback/binary.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "ops/element_types.h"
#include "ops/elementwise/cast.h"
#include "ops/fallback/binary_formulas.h"

namespace lowbit::ops {
namespace {

using kernels::BinaryOperand;
using kernels::BinaryRows;

constexpr size_t kPairChunk = 256;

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
          widen(operand_address(operand, row, column, element_size(widen.from())), values,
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
typename WideRows<T>::Loop* loop_of(BinaryFunction function) {
  using enum BinaryFunction;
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

template <typename T>
T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    if (b == -1) return static_cast<T>(0 - wrapping(a));  // The least value would trap.
  }
  return static_cast<T>(a / b);
}

template <typename T, typename Formula>
void typed_rows(const kernels::BinaryRows& task) {
  const size_t a_stride = task.a.repeats ? 0 : 1;
  const size_t b_stride = task.b.repeats ? 0 : 1;
  for (size_t row = 0; row < task.rows; ++row) {
    const T* a = static_cast<const T*>(task.a.data) + row * task.a.row_stride;
    const T* b = static_cast<const T*>(task.b.data) + row * task.b.row_stride;
    T* output = static_cast<T*>(task.output) + row * task.columns;
    for (size_t i = 0; i < task.columns; ++i) {
      output[i] = static_cast<T>(Formula{}(a[i * a_stride], b[i * b_stride]));
    }
  }
}

}  // namespace

BinaryRowsFunction fallback_binary_rows(BinaryFunction function, const BroadcastSpec& spec,
                                        const kernels::Table& table) {
  const auto typed = [&]<typename Formula>(Formula /*formula*/) -> BinaryRowsFunction {
    return with_fallback_type(spec.output, []<typename T>(T) { return &typed_rows<T, Formula>; });
  };
  using enum BinaryFunction;
  if (function == add) return typed([](auto a, auto b) { return wrapping(a) + wrapping(b); });
  if (function == subtract) return typed([](auto a, auto b) { return wrapping(a) - wrapping(b); });
  if (function == multiply) return typed([](auto a, auto b) { return wrapping(a) * wrapping(b); });
  if (function == divide) return typed([](auto a, auto b) { return quotient(a, b); });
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

}  // namespace lowbit::ops
