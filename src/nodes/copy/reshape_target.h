// Exporters often compute a Reshape's target from its input's own sizes, using several nodes.
// Evaluating those for every new input shape would cost more than binding the rest of the model, so
// they are replaced by a constant where possible.
#pragma once

#include <optional>

#include "nodes/checks.h"

namespace lowbit::nodes {

/// The target as a list in which 0 keeps the input's size, if every element of it is either fixed
/// or that size.
std::optional<Shape> fixed_target(const Node& reshape, bool allow_zero);

}  // namespace lowbit::nodes
