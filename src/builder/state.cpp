#include "builder/state.h"

#include <atomic>

#include "base/entry_point.h"
#include "base/float_mode.h"
#include "builder/call.h"
#include "graph/folding.h"

namespace lowbit::builder {
namespace {

// A handle has its builder's serial number in the upper half, and counts entries from 1 below it.
constexpr int kHalfBits = 32;
std::atomic<uint32_t> builders_made = 0;

}  // namespace

State::State() : serial_(++builders_made) { scopes_.emplace_back(); }

Value State::call(std::string_view op, FunctionRef<Value(Call&)> work) {
  return call_for_list(op, [&](Call& g) { return std::vector{work(g)}; })[0];
}

std::vector<Value> State::call_for_list(std::string_view op,
                                        FunctionRef<std::vector<Value>(Call&)> work) {
  const DefaultFloatMode mode;
  graph::Origin origin = {std::exchange(next_name, {}), std::string(op)};
  if (origin.name.empty()) origin.name = text(name_prefix, op, "_", calls_++);
  try {
    Call g(*this, origin);
    return work(g);
  } catch (const std::exception&) {
    graph::fail_at(origin, caught_error());
  }
}

void State::check_usable() const {
  require(!scopes_.empty(), "the builder has been built, which it can be only once");
}

const Entry& State::entry(Value value, std::string_view role) const {
  check_usable();
  require(value.id != 0, role, " is missing");
  const uint32_t index = static_cast<uint32_t>(value.id) - 1;
  require(value.id >> kHalfBits == serial_ && index < entries_.size(), role,
          " belongs to another builder");
  const Entry& found = entries_[index];
  const bool is_open = found.depth < scopes_.size() && scopes_[found.depth].number == found.scope;
  require(is_open, role, " belongs to a branch or loop that has ended; return it from that body");
  return found;
}

Value State::add(Entry entry) {
  entry.scope = innermost().number;
  entry.depth = scopes_.size() - 1;
  entries_.push_back(std::move(entry));
  return {uint64_t{serial_} << kHalfBits | entries_.size()};
}

Term State::term_of(const Entry& entry) {
  if (entry.constant) {
    Term& own = innermost().adopted[&entry];
    if (!own) own = innermost().body.graph.add_constant(entry.constant->int_repr());
    return own;
  }
  Term term = entry.term;
  for (size_t depth = entry.depth + 1; depth < scopes_.size(); ++depth)
    term = captured(term, depth);
  return term;
}

// `term` is of the scope just around the one at `depth`.
Term State::captured(Term term, size_t depth) {
  Scope& scope = scopes_[depth];
  Term& own = scope.adopted[term];
  if (own) return own;
  if (Term unrounded = scopes_[depth - 1].halves.unrounded(term)) {
    own = scope.halves.narrow(term->producer->origin, captured(unrounded, depth), term->type.dtype);
  } else if (graph::fold_early(*term)) {
    own = scope.body.graph.add_constant(*term->constant);
  } else {
    own = scope.body.graph.add_input(term->type);
    scope.body.captures.push_back(term);
  }
  return own;
}

Scope& State::innermost() {
  check_usable();
  return scopes_.back();
}

graph::Graph& State::outermost_graph() {
  require(scopes_.size() <= 1, "this cannot be done inside a branch or a loop");
  return innermost().body.graph;
}

void State::open_scope() { scopes_.emplace_back().number = ++scopes_opened_; }

graph::Model State::take_model() {
  graph::Model model = {std::move(outermost_graph()), std::move(inputs), std::move(outputs)};
  scopes_.clear();
  entries_.clear();  // So each constant is freed as soon as it is packed.
  return model;
}

}  // namespace lowbit::builder
