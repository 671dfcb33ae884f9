#include "nodes/matmul/einsum_equation.h"

#include <algorithm>

#include "base/error.h"

namespace lowbit::nodes {
namespace {

std::string parse_term(std::string term) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const size_t dots = term.find("...");
  const auto others = std::ssize(term) - std::count_if(term.begin(), term.end(), is_letter);
  require(others == (dots == std::string::npos ? 0 : 3), "the term \"", term,
          "\" may hold only letters and one ellipsis");
  if (dots != std::string::npos) term.erase(dots, 2);
  return term;
}

std::string select_labels(std::string_view term, std::string_view others, bool is_shared) {
  std::string labels;
  for (const char label : term) {
    if ((others.find(label) != std::string::npos) != is_shared ||
        labels.find(label) != std::string::npos) {
      continue;
    }
    labels.insert(label == kEllipsis ? labels.begin() : labels.end(), label);
  }
  return labels;
}

}  // namespace

Equation parse_equation(std::string_view equation) {
  std::string source(equation);
  std::erase(source, ' ');
  const size_t arrow = std::min(source.find("->"), source.size());
  Equation result;
  std::string all;
  for (size_t start = 0; start <= arrow;) {
    const size_t end = std::min(source.find(',', start), arrow);
    all += result.inputs.emplace_back(parse_term(source.substr(start, end - start)));
    start = end + 1;
  }
  if (arrow < source.size()) {
    result.output = parse_term(source.substr(arrow + 2));
    if (all.find(kEllipsis) == std::string::npos) std::erase(result.output, kEllipsis);
    require(labels_in(result.output, all).size() == result.output.size(), "the output of \"",
            equation, "\" repeats a label, or has one that no input has");
    return result;
  }
  for (const char label : labels_in(all, all)) {
    if (label == kEllipsis || all.find(label) == all.rfind(label)) result.output += label;
  }
  std::sort(result.output.begin(), result.output.end());
  return result;
}

std::string labels_in(std::string_view term, std::string_view others) {
  return select_labels(term, others, true);
}

std::string labels_outside(std::string_view term, std::string_view others) {
  return select_labels(term, others, false);
}

}  // namespace lowbit::nodes
