// Matching written patterns against a graph and the bodies of its loops and branches.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "passes/passes.h"

namespace lowbit::passes {

/// A body, as one of the node that runs it.
struct Scope {
  const Graph* graph;
  const Node* node;
  size_t own_inputs;     ///< The body's inputs after these are captured.
  size_t first_capture;  ///< Among the node's inputs.
  const Scope* outer;
};

/// A value and its body, which is null for the graph that the pass edits.
struct Place {
  Value* value = nullptr;
  const Scope* scope = nullptr;

  const Node* producer() const { return value ? value->producer : nullptr; }
  /// An input of the producer.
  Place input(size_t index) const;
  /// The value that this one captures or only widens; or itself.
  Place source() const;
  /// Null unless a few nodes compute it from constants.
  const Tensor* constant() const;
  /// Its one element, if it is such a constant.
  std::optional<double> number() const;
  /// Whether both hold the same.
  bool equals(const Place& other) const;
};

/// A pattern is one of these, written without spaces:
///
///     ?name              any value, and the same one wherever the name recurs
///     -1                 a constant of one element
///     zeros              a float constant of one row of zeros
///     Label(a,b)         the result of a node with that label, whose inputs match
///     If(condition,a,b)  the one result of an If, whose branches match
///     sum(a), sums(a)    a sum along the first axis that drops it, or keeps it; also mean and max
///     Cast(a)            a conversion
///
/// A Gather or a Slice is along the first axis. Inputs are as imported: those of Greater are
/// swapped, and Not has a second one, which is 1.
class Matcher {
 public:
  /// Names are bound only if the whole pattern matches.
  bool match(std::string_view pattern, Place place);
  void bind(const std::string& name, Place place) { names_[name] = place; }
  /// Its value is null if the name is not bound.
  Place operator[](const std::string& name) const;

  /// The body of the loop that computes `result`; or null.
  const Scope* enter_loop(Place result);

 private:
  bool match_term(std::string_view& pattern, Place place);
  /// Absent if `place` is not the result of such a function.
  std::optional<std::vector<Place>> arguments(std::string_view function, Place place);

  std::map<std::string, Place> names_;
  std::deque<Scope> scopes_;
};

/// Output `index` of a body.
inline Place result_of(const Scope* body, size_t index) {
  return Place{body->graph->end().input(index), body}.source();
}

}  // namespace lowbit::passes
