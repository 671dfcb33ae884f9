#include "nodes/pairwise.h"

#include <cmath>

#include "graph/function.h"
#include "nodes/binary.h"
#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/quantize.h"

namespace lowbit::nodes {
namespace {

using ops::PairFunction;
using enum PairFunction;

class Pairwise final : public Op, public AnyLayout, public Elementwise, public Computes {
 public:
  explicit Pairwise(PairFunction function) : function_(function) {}

  std::vector<TensorType> infer(const Node& node) const override {
    if (function_ != power) check_same_type(node.input(0), node.input(1), "the second input");
    const TensorType& a = node.input_type(0);
    return {{ops::is_comparison(function_) ? DType::boolean : a.dtype,
             broadcast_known(a.shape, node.input_type(1).shape)}};
  }

  size_t layout_inputs(const Node& /*node*/) const override { return 2; }

  Function function(const Node& node) const override {
    if (function_ == unordered && node.input(0) == node.input(1)) return Function::is_nan;
    if (function_ == maximum) return Function::maximum;
    return function_ == power ? Function::power : Function::other;
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return binder_of(ops::prepare_pairwise(function_, node.reads(0).type, node.reads(1).type),
                     kFirstOperand | kSecondOperand);
  }

 private:
  PairFunction function_;
};

class Where final : public Op, public AnyLayout, public Elementwise, public Computes {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(0), {DType::boolean}, "the condition");
    check_same_type(node.input(1), node.input(2), "the third input");
    const TensorType& a = node.input_type(1);
    return {{a.dtype, broadcast_known(node.input_type(0).shape,
                                      broadcast_known(a.shape, node.input_type(2).shape))}};
  }

  size_t layout_inputs(const Node& /*node*/) const override { return 3; }
  Function function(const Node& /*node*/) const override { return Function::where; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    constexpr uint32_t kEitherChoice = 0b110;
    return binder_of(ops::prepare_select(node.writes().type), kEitherChoice);
  }
};

void check_booleans(const Value* input, std::string_view role) {
  check_type(input, {DType::boolean}, role);
}

void check_integers(const Value* input, std::string_view role) {
  using enum DType;
  check_type(input, {u8, s8, u16, s16, u32, s32, u64, s64}, role);
}

using Check = void(const Value* input, std::string_view role);

void import_pair(Import& import, PairFunction function, Check* check = check_numbers,
                 size_t first = 0) {
  check(import.input(0), "the first input");
  import.emit(import.make<Pairwise>(function), {import.input(first), import.input(1 - first)});
}

void import_complement(Import& import, Check* check) {
  Value* input = import.input(0);
  check(input, "the input");
  Value* ones = cast(import, import.constant(ops::filled(DType::s64, {}, -1)), input->type.dtype);
  import.set_output(0, apply(import, bitwise_xor, input, ones));
}

/// Combines all inputs from left to right, as `type`.
template <typename Kind>
Value* combine_inputs(Import& import, Kind function, DType type) {
  check_numbers(import.input(0), "the first input");
  Value* result = cast(import, import.input(0), type);
  for (size_t i = 1; i < import.input_count(); ++i) {
    check_same_type(import.input(0), import.input(i), text("input ", i));
    result = apply(import, function, result, cast(import, import.input(i), type));
  }
  return result;
}

void import_sum_or_mean(Import& import, bool is_mean) {
  const DType type = import.input(0)->type.dtype;
  const size_t count = import.input_count();
  const bool rounds_once = count <= 2 && !is_mean;
  Value* result =
      combine_inputs(import, ops::BinaryFunction::add, rounds_once ? type : computed_as(type));
  if (is_mean) {
    result = apply(import, ops::BinaryFunction::divide, result,
                   scalar_like(import, result, static_cast<double>(count)));
  }
  import.set_output(0, cast(import, result, type));
}

}  // namespace

Value* apply(Import& import, PairFunction function, Value* a, Value* b) {
  return import.add(import.make<Pairwise>(function), {a, b});
}

Value* where(Import& import, Value* condition, Value* if_true, Value* if_false) {
  return import.add(import.make<Where>(), {condition, if_true, if_false});
}

void import_equal(Import& import) {
  import.set_output(0, apply(import, equal, import.input(0), import.input(1)));
}

void import_less(Import& import) { import_pair(import, less); }
void import_less_or_equal(Import& import) { import_pair(import, less_or_equal); }
void import_greater(Import& import) { import_pair(import, less, check_numbers, 1); }
void import_greater_or_equal(Import& import) {
  import_pair(import, less_or_equal, check_numbers, 1);
}

void import_and(Import& import) { import_pair(import, bitwise_and, check_booleans); }
void import_or(Import& import) { import_pair(import, bitwise_or, check_booleans); }
void import_xor(Import& import) { import_pair(import, bitwise_xor, check_booleans); }
void import_not(Import& import) { import_complement(import, check_booleans); }

void import_bitwise_and(Import& import) { import_pair(import, bitwise_and, check_integers); }
void import_bitwise_or(Import& import) { import_pair(import, bitwise_or, check_integers); }
void import_bitwise_xor(Import& import) { import_pair(import, bitwise_xor, check_integers); }
void import_bitwise_not(Import& import) { import_complement(import, check_integers); }

void import_bit_shift(Import& import) {
  const auto direction = import.attributes.get<std::string>("direction");
  require(direction == "LEFT" || direction == "RIGHT", "the direction \"", direction,
          "\" is neither LEFT nor RIGHT");
  import_pair(import, direction == "LEFT" ? shift_left : shift_right, check_integers);
}

void import_mod(Import& import) {
  import_pair(import, import.attributes.flag("fmod") ? remainder : modulo);
}

void import_pow(Import& import) {
  check_numbers(import.input(1), "the exponent");
  import_pair(import, power);
}

void import_prelu(Import& import) { import_pair(import, prelu); }

void import_is_nan(Import& import) {
  check_floats(import.input(0), "the input");
  import.set_output(0, apply(import, unordered, import.input(0), import.input(0)));
}

void import_is_inf(Import& import) {
  Value* x = import.input(0);
  check_floats(x, "the input");
  // Nothing equals NaN.
  const auto is = [&](std::string_view flag, double infinity) {
    const double sought = import.attributes.flag(flag, true) ? infinity : NAN;
    return apply(import, equal, x, scalar_like(import, x, sought));
  };
  Value* negative = is("detect_negative", -HUGE_VAL);
  import.set_output(0, apply(import, bitwise_or, negative, is("detect_positive", HUGE_VAL)));
}

void import_min(Import& import) {
  import.set_output(0, combine_inputs(import, minimum, import.input(0)->type.dtype));
}

void import_max(Import& import) {
  import.set_output(0, combine_inputs(import, maximum, import.input(0)->type.dtype));
}

void import_sum(Import& import) { import_sum_or_mean(import, false); }
void import_mean(Import& import) { import_sum_or_mean(import, true); }

void import_where(Import& import) {
  import.set_output(0, where(import, import.input(0), import.input(1), import.input(2)));
}

// Choosing commutes with quantizing, so only bytes are chosen.
void import_qlinear_where(Import& import) {
  const auto choice = [&](size_t first) {
    return quantized_like(import, dequantized_input(import, first), 7, import.input(1));
  };
  Value* if_true = choice(1);
  import.set_output(0, where(import, import.input(0), if_true, choice(4)));
}

}  // namespace lowbit::nodes
