#include "ops/elementwise/expression.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/harness.h"

namespace lowbit::test {
namespace {

using ops::BinaryFunction;
using ops::Expression;

Tensor evaluated(const Expression& expression, const std::vector<Tensor>& inputs) {
  return run_everywhere(
      [&](const auto& table) { return ops::prepare_expression(expression, table); }, inputs,
      DType::f32);
}

TEST(Expression, TakesEveryShapeOfTileAndEveryKindOfOperand) {
  Random random(1);
  for (const int64_t rows : {1, 3, 8, 19}) {
    for (const int64_t columns : {1, 7, 16, 50, 128, 300}) {
      const Tensor x = random_tensor(random, DType::f32, {rows, columns});
      const Tensor of_row = random_tensor(random, DType::f32, {rows, 1});
      const Tensor of_column = random_tensor(random, DType::f32, {columns});
      Expression expression{.input_count = 2};
      const Expression::Term sum =
          expression.add({BinaryFunction::add, {}, expression.add_constant(of_column)});
      const Expression::Term size =
          expression.add({ops::UnaryFormula{ops::UnaryFunction::abs}, sum});
      const Expression::Term rest =
          expression.add({BinaryFunction::subtract, {Expression::Term::Kind::input, 1}, size});
      expression.add({BinaryFunction::multiply, sum, expression.clamped(rest, {-1, 0})});

      std::vector<double> expected;
      for (int64_t i = 0; i < x.size(); ++i) {
        const float value = x.data<float>()[i] + of_column.data<float>()[i % columns];
        expected.push_back(
            value * std::clamp(of_row.data<float>()[i / columns] - std::abs(value), -1.0F, 0.0F));
      }
      expect_values(evaluated(expression, {x, of_row}), expected);
    }
  }
}

// The first form has a loop of its own, and the second is interpreted.
TEST(Expression, WrittenOutHardSwishRoundsAfterEachOperation) {
  Random random(2);
  const Tensor x = random_tensor(random, DType::f32, {501});
  for (const float least : {-HUGE_VALF, -0.01F}) {
    Expression expression{.input_count = 1};
    const auto with = [&](BinaryFunction function, Expression::Term term, double value) {
      return expression.add(
          {function, term, expression.add_constant(tensor_of(DType::f32, {}, {value}))});
    };
    const Expression::Term gate = expression.clamped(with(BinaryFunction::add, {}, 0.3), {0, 0.6F});
    const Expression::Term gated =
        with(BinaryFunction::divide, expression.add({BinaryFunction::multiply, {}, gate}), 0.6);
    expression.clamped(with(BinaryFunction::add, with(BinaryFunction::multiply, gated, 1.7), 0.01),
                       {least, HUGE_VALF});

    std::vector<double> expected;
    for (const float value : std::span(x.data<float>(), 501)) {
      expected.push_back(
          std::max(value * std::clamp(value + 0.3F, 0.0F, 0.6F) / 0.6F * 1.7F + 0.01F, least));
    }
    expect_values(evaluated(expression, {x}), expected);
  }
}

}  // namespace
}  // namespace lowbit::test
