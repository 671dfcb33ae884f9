// Traits with which elementwise operators on f32 join into one pass over memory.
#pragma once

#include <functional>

#include "nodes/checks.h"
#include "ops/elementwise/expression.h"

namespace lowbit::nodes {

using ops::Expression;

/// Can be a part of an expression.
struct JoinsExpressions {
  /// The term for one of the node's inputs.
  using Terms = std::function<Expression::Term(size_t input)>;

  /// Asked only of nodes whose output is f32, with no encodings.
  virtual bool can_join(const Node& node) const = 0;
  /// Returns the node's result, which is the expression's last.
  virtual Expression::Term join(const Node& node, const Terms& terms,
                                Expression& expression) const = 0;
};

/// Can end with an expression whose one input is its result.
struct AbsorbsActivation {
  virtual bool absorb_activation(const Node& node, const Expression& activation) = 0;
};

}  // namespace lowbit::nodes
