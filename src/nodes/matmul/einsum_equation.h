// Einsum's equation. A term has a letter for each axis, or `kEllipsis` for any number of them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lowbit::nodes {

inline constexpr char kEllipsis = '.';

struct Equation {
  std::vector<std::string> inputs;
  std::string output;
};

/// Throws if the equation is malformed.
Equation parse_equation(std::string_view equation);

/// The labels of `term`, once each and with the ellipsis first, that `others` has or lacks.
std::string labels_in(std::string_view term, std::string_view others);
std::string labels_outside(std::string_view term, std::string_view others);

}  // namespace lowbit::nodes
