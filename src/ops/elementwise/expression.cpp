#include "ops/elementwise/expression.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/elementwise/broadcast.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

using kernels::Instruction;
using Term = Expression::Term;

constexpr size_t kExpressionGrain = 8192;

Term result_of(size_t operation) { return {Term::Kind::result, operation}; }

Instruction::Code code_of(BinaryFunction function) {
  using enum Instruction::Code;
  constexpr std::array kCodes = {add, subtract, multiply, divide, minimum, maximum, prelu};
  return kCodes.at(static_cast<size_t>(function));
}

// The instructions for a function that costs less than a call would; none for the others.
std::vector<Instruction> inline_form(const UnaryFormula& formula) {
  using enum Instruction::Code;
  switch (formula.function) {
    case UnaryFunction::hard_sigmoid:
      return {{scale_and_shift, 0, formula.alpha, formula.beta}, {clamp, 0, 0, 1}};
    case UnaryFunction::hard_swish:
      return {{gate, 0, formula.alpha, formula.beta, 0, 1}};
    case UnaryFunction::leaky_relu:
      return {{prelu_scalar, 0, formula.alpha}};
    default:
      return {};
  }
}

// Where the order does not matter, `a` becomes the result that is already in the accumulator.
std::vector<Expression::Operation> in_accumulator_order(const Expression& expression) {
  std::vector<Expression::Operation> operations = expression.operations;
  for (size_t i = 0; i < operations.size(); ++i) {
    auto& [function, a, b] = operations[i];
    const auto* binary = std::get_if<BinaryFunction>(&function);
    const bool commutes =
        binary && (*binary == BinaryFunction::add || *binary == BinaryFunction::multiply);
    if (commutes && (b == result_of(i - 1) || a.kind == Term::Kind::constant)) std::swap(a, b);
  }
  return operations;
}

// The results that are read from anywhere but the accumulator.
std::vector<bool> results_to_save(const std::vector<Expression::Operation>& operations) {
  std::vector<bool> is_saved(operations.size());
  for (size_t i = 0; i < operations.size(); ++i) {
    const auto& [function, a, b] = operations[i];
    if (a.kind == Term::Kind::result && a.index + 1 != i) is_saved[a.index] = true;
    if (b.kind == Term::Kind::result) is_saved[b.index] = true;
  }
  return is_saved;
}

class PreparedExpression final : public Prepared {
 public:
  PreparedExpression(const Expression& expression, const kernels::Table& table)
      : table_(table), compiled_(expression, table), input_count_(expression.input_count) {
    for (const Tensor& constant : expression.constants) {
      least_rank_ = std::max(least_rank_, constant.shape().size());
      if (constant.size() != 1) list_shapes_.push_back(constant.shape());
    }
  }

  Step reshape(std::span<const Shape> inputs) const override {
    std::vector<Shape> shapes(inputs.begin(), inputs.end());
    shapes.insert(shapes.end(), list_shapes_.begin(), list_shapes_.end());
    if (shapes[0].size() < least_rank_) {
      shapes[0].insert(shapes[0].begin(), least_rank_ - shapes[0].size(), 1);
    }
    BroadcastLoops loops(shapes);
    Step step{loops.output_shape(), text("expression/", table_.isa),
              static_cast<double>(loops.size())};
    step.run = [this, loops = std::move(loops)](const Buffers& buffers, Executor& executor) {
      loops.for_each_rectangle(executor, kExpressionGrain, [&](const auto& rectangle) {
        run_rectangle(loops, buffers, rectangle);
      });
    };
    return step;
  }

 private:
  void run_rectangle(const BroadcastLoops& loops, const Buffers& buffers,
                     const BroadcastLoops::Rectangle& rectangle) const {
    kernels::BinaryOperand operands[kernels::kMostOperands];
    for (size_t i = 0; i < input_count_ + list_shapes_.size(); ++i) {
      const void* data = i < input_count_ ? buffers.inputs[i] : compiled_.lists()[i - input_count_];
      operands[i] = loops.operand(i, data, sizeof(float), rectangle);
    }
    table_.expression.evaluate({compiled_.program(), operands, input_count_ + list_shapes_.size(),
                                static_cast<float*>(buffers.outputs[0]) + rectangle.first,
                                rectangle.columns, rectangle.rows, rectangle.columns});
  }

  const kernels::Table& table_;
  CompiledExpression compiled_;
  size_t input_count_;
  size_t least_rank_ = 0;
  std::vector<Shape> list_shapes_;
};

}  // namespace

Term Expression::add_constant(Tensor constant) {
  constants.push_back(std::move(constant));
  return {Term::Kind::constant, constants.size() - 1};
}

Term Expression::add(Operation operation) {
  operations.push_back(operation);
  return result_of(operations.size() - 1);
}

Term Expression::clamped(Term x, Bounds bounds) {
  return bounds.min == Bounds{}.min && bounds.max == Bounds{}.max ? x : add({bounds, x});
}

bool Expression::calls_functions() const {
  return std::ranges::any_of(operations, [](const Operation& operation) {
    const auto* formula = std::get_if<UnaryFormula>(&operation.function);
    return formula && inline_form(*formula).empty();
  });
}

CompiledExpression::CompiledExpression(const Expression& expression, const kernels::Table& table)
    : constants_(expression.constants) {
  using enum Instruction::Code;
  std::vector<size_t> slot_of_constant;
  for (const Tensor& constant : constants_) {
    slot_of_constant.push_back(expression.input_count + lists_.size());
    if (constant.size() != 1) lists_.push_back(constant.data<float>());
  }
  const size_t operands = expression.input_count + lists_.size();
  require(expression.input_count > 0 && operands <= kernels::kMostOperands &&
              expression.operations.size() <= kernels::kMostOperations,
          "the expression has no input, or is too long");
  const auto with_term = [&](Instruction::Code code, Term term) -> Instruction {
    if (term.kind == Term::Kind::constant && constants_[term.index].size() == 1) {
      const int scalar_code = static_cast<int>(code) + static_cast<int>(load_scalar);
      return {static_cast<Instruction::Code>(scalar_code), 0,
              *constants_[term.index].data<float>()};
    }
    const size_t slot = term.kind == Term::Kind::input    ? term.index
                        : term.kind == Term::Kind::result ? operands + term.index
                                                          : slot_of_constant[term.index];
    return {code, static_cast<uint8_t>(slot)};
  };

  const std::vector<Expression::Operation> operations = in_accumulator_order(expression);
  const std::vector<bool> is_saved = results_to_save(operations);
  for (size_t i = 0; i < operations.size(); ++i) {
    const auto& [function, a, b] = operations[i];
    if (a != result_of(i - 1)) emit(with_term(load, a));
    if (const auto* binary = std::get_if<BinaryFunction>(&function)) {
      emit(with_term(code_of(*binary), b));
    } else if (const auto* bounds = std::get_if<Bounds>(&function)) {
      emit({clamp, 0, bounds->min, bounds->max});
    } else if (const auto& formula = std::get<UnaryFormula>(function);
               inline_form(formula).empty()) {
      emit({call, with_term(call, result_of(i)).slot, formula.alpha, formula.beta, 0, 0,
            unary_kernel(formula.function, table)});
      emit(with_term(load, result_of(i)));
    } else {
      for (const Instruction& instruction : inline_form(formula)) emit(instruction);
    }
    if (is_saved[i]) emit(with_term(save, result_of(i)));
  }
  emit({finish});
}

// Joins common sequences into one instruction, which saves decoding the others.
void CompiledExpression::emit(Instruction instruction) {
  using enum Instruction::Code;
  const auto before = [&](size_t distance) {
    return distance <= program_.size() ? program_[program_.size() - distance] : Instruction{finish};
  };
  const Instruction source = before(3);
  const Instruction line = before(2);
  const Instruction last = before(1);
  if (last.code == multiply_scalar && instruction.code == add_scalar) {
    program_.back() = {scale_and_shift, 0, last.alpha, instruction.alpha};
  } else if (instruction.code == multiply && last.code == clamp &&
             (line.code == add_scalar || line.code == scale_and_shift) &&
             (source.code == load || source.code == save) && source.slot == instruction.slot) {
    const bool only_adds = line.code == add_scalar;
    program_.pop_back();
    program_.back() = {
        gate,       0,        only_adds ? 1 : line.alpha, only_adds ? line.alpha : line.beta,
        last.alpha, last.beta};
  } else {
    program_.push_back(instruction);
  }
}

std::unique_ptr<Prepared> prepare_expression(const Expression& expression,
                                             const kernels::Table& table) {
  return std::make_unique<PreparedExpression>(expression, table);
}

}  // namespace lowbit::ops
