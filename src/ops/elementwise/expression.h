// Elementwise operations on f32 that run in one pass, with the bits of separate operators.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "kernels/expression/expression.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"

namespace lowbit::ops {

struct Expression {
  static constexpr size_t kMostOperations = kernels::kMostOperations;

  struct Term {
    enum class Kind : uint8_t { input, constant, result };
    Kind kind = Kind::input;
    size_t index = 0;

    bool operator==(const Term&) const = default;
  };

  /// A unary function must have a kernel, and a binary one must satisfy `suits_expression`.
  /// `Bounds` clamps.
  struct Operation {
    std::variant<UnaryFormula, BinaryFunction, Bounds> function;
    Term a;
    Term b = {};
  };

  size_t input_count = 0;
  std::vector<Tensor> constants = {};  ///< Contiguous f32. They broadcast as the inputs do.
  /// The last gives the output.
  std::vector<Operation> operations = {};

  bool empty() const { return operations.empty(); }
  /// Whether it has more than arithmetic, so that its time is not that of reading memory.
  bool calls_functions() const;
  Term add_constant(Tensor constant);
  Term add(Operation operation);
  /// Adds nothing if the bounds are infinite.
  Term clamped(Term x, Bounds bounds);
};

constexpr bool suits_expression(BinaryFunction function) {
  return function <= BinaryFunction::prelu;
}

/// The kernel's operands are the inputs, and then the lists: the constants that are not scalars.
class CompiledExpression {
 public:
  CompiledExpression(const Expression& expression, const kernels::Table& table);

  const kernels::Instruction* program() const { return program_.data(); }
  const std::vector<const float*>& lists() const { return lists_; }

 private:
  void emit(kernels::Instruction instruction);

  std::vector<Tensor> constants_;
  std::vector<const float*> lists_;
  std::vector<kernels::Instruction> program_;
};

/// The output may be the memory of an input that has as many elements.
std::unique_ptr<Prepared> prepare_expression(const Expression& expression,
                                             const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
