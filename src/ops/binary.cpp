// A new function takes an enumerator, a case in `implementation_of` with its formula for plain
// loops, and a kernel in kernels/binary.
#include "ops/binary.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "base/float_mode.h"
#include "ops/broadcast.h"
#include "ops/element_types.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

/// Integer arithmetic is done without a sign, where overflow wraps around.
template <typename T>
auto wrapping(T value) {
  return static_cast<std::conditional_t<std::is_integral_v<T>, uint64_t, T>>(value);
}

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

void check_divisors(DType type, const void* divisors, int64_t count) {
  const int64_t zero = with_plain_type(type, [&]<typename T>(T) {
    const auto* first = static_cast<const T*>(divisors);
    return std::find(first, first + count, T{0}) - first;
  });
  require(zero == count, "integer division by zero, at element ", zero, " of the divisor");
}

class Binary final : public Prepared {
 public:
  Binary(Implementation implementation, DType type, bool divides_integers)
      : implementation_(std::move(implementation)),
        type_(type),
        divides_integers_(divides_integers) {}

  Step reshape(std::span<const Shape> inputs) const override {
    Step step = broadcast_step(inputs, element_size(type_), implementation_.rows);
    step.kernel = implementation_.name;
    if (divides_integers_ && element_count(step.output_shape) > 0) {
      step.run = [divide = std::move(step.run), type = type_, count = element_count(inputs[1])](
                     const Buffers& buffers, Executor& executor) {
        check_divisors(type, buffers.inputs[1], count);
        divide(buffers, executor);
      };
    }
    return step;
  }

 private:
  Implementation implementation_;
  DType type_;
  bool divides_integers_;
};

void check_addition_encoding(const Encoding& encoding, std::string_view role) {
  require(is_8_bit(encoding.type), role, " is ", encoding.type, ", but must be u8 or s8");
  check_encoding(encoding, role);
}

}  // namespace

std::unique_ptr<Prepared> prepare_binary(const BinarySpec& spec, const kernels::Table& table) {
  check_bounds(spec.bounds);
  const bool unbounded = spec.bounds.min == Bounds{}.min && spec.bounds.max == Bounds{}.max;
  require(unbounded || is_vector_float(spec.type), "an output range needs f32 or f16, not ",
          spec.type);
  return std::make_unique<Binary>(implementation_of(spec, table), spec.type,
                                  spec.function == BinaryFunction::divide && !is_float(spec.type));
}

std::unique_ptr<Prepared> prepare_quantized_add(const QuantizedAddSpec& spec,
                                                const kernels::Table& table) {
  const DefaultFloatMode mode;
  check_addition_encoding(spec.a, "the first input");
  check_addition_encoding(spec.b, "the second input");
  check_addition_encoding(spec.output, "the output");
  check_bounds(spec.bounds);
  const kernels::QuantizedAddParams params = {{spec.a.zero_point, add_factor(spec.a, spec.output)},
                                              {spec.b.zero_point, add_factor(spec.b, spec.output)},
                                              byte_range(spec.output, spec.bounds)};
  kernels::QuantizedAdd* kernel =
      table.binary
          .quantized_add[spec.a.type == DType::s8 ? 1 : 0][spec.b.type == DType::s8 ? 1 : 0];
  Implementation implementation = {text("quantized-add/", table.isa),
                                   [=](const kernels::BinaryRows& rows) { kernel(rows, params); }};
  return std::make_unique<Binary>(std::move(implementation), spec.output.type, false);
}

}  // namespace lowbit::ops
