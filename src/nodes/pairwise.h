// Comparisons, logic, and the other functions of two inputs that are not plain arithmetic.
#pragma once

#include "nodes/import.h"
#include "ops/elementwise/pairwise.h"

namespace lowbit::nodes {

/// These add a node under the name of the operator being imported.
Value* apply(Import& import, ops::PairFunction function, Value* a, Value* b);
Value* where(Import& import, Value* condition, Value* if_true, Value* if_false);

}  // namespace lowbit::nodes
