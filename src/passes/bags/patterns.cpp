#include "passes/bags/patterns.h"

#include <algorithm>
#include <charconv>

#include "graph/control_flow.h"
#include "graph/folding.h"
#include "graph/function.h"
#include "nodes/copy/copy.h"
#include "nodes/reduce/reduce.h"
#include "ops/weight_buffer.h"

namespace lowbit::passes {
namespace {

bool only_widens(const Value* value) {
  const Node* cast = computed_by(value, Function::cast);
  if (cast == nullptr) return false;
  const std::pair types(cast->input_type(0).dtype, value->type.dtype);
  return types == std::pair(DType::f16, DType::f32) || types == std::pair(DType::s32, DType::s64);
}

bool is_zero_row(const Place& place) {
  const Tensor* constant = place.constant();
  if (!constant || !is_float(constant->dtype()) || constant->rank() != 2 ||
      constant->shape()[0] != 1) {
    return false;
  }
  return std::ranges::count(ops::elements_as<float>(*constant), 0.0F) == constant->size();
}

bool reduces_first_axis(std::string_view function, const Place& place) {
  const std::optional<ReductionForm> form = reduction_form(place.producer());
  if (!form || place.input(1).number() != 0) return false;
  using enum ops::Accumulation;
  const ops::Accumulation kind = form->function;
  const char* name = kind == sum ? "sum" : kind == mean ? "mean" : kind == max ? "max" : "-";
  return function == text(name, form->keep_dims ? "s" : "");
}

}  // namespace

Place Place::input(size_t index) const {
  return Place{producer() ? producer()->input(index) : nullptr, scope}.source();
}

Place Place::source() const {
  Place place = *this;
  while (place.value != nullptr) {
    if (only_widens(place.value)) {
      place.value = place.producer()->input(0);
      continue;
    }
    if (place.producer() || place.value->constant || !place.scope) break;
    const Scope& body = *place.scope;
    const std::vector<Value*>& inputs = body.graph->inputs();
    const auto index = static_cast<size_t>(std::ranges::find(inputs, place.value) - inputs.begin());
    if (index < body.own_inputs || index == inputs.size()) break;
    place = {body.node->input(body.first_capture + index - body.own_inputs), body.outer};
  }
  return place;
}

const Tensor* Place::constant() const {
  return value && fold_early(*value) ? &*value->constant : nullptr;
}

std::optional<double> Place::number() const {
  const bool may_be_one = value && (value->type.size() == 1 || value->type.size() == kUnknown);
  const Tensor* tensor = may_be_one ? constant() : nullptr;
  return tensor && tensor->size() == 1 ? std::optional(tensor->item()) : std::nullopt;
}

bool Place::equals(const Place& other) const {
  if (value == other.value) return true;
  if (!value || !other.value || !value->constant || !other.value->constant) return false;
  // Each body has its own value for a constant.
  const Tensor& a = *value->constant;
  const Tensor& b = *other.value->constant;
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.raw_data() == b.raw_data() || std::ranges::equal(ops::bytes_of(a), ops::bytes_of(b)));
}

bool Matcher::match(std::string_view pattern, Place place) {
  const std::map<std::string, Place> before = names_;
  if (match_term(pattern, place.source())) return true;
  names_ = before;
  return false;
}

Place Matcher::operator[](const std::string& name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? Place{} : found->second;
}

const Scope* Matcher::enter_loop(Place result) {
  const auto* loop = op_as<ControlFlow>(result.producer());
  if (!loop || result.producer()->label != "Loop" || loop->bodies().size() != 1) return nullptr;
  const Body& body = loop->bodies()[0];
  if (body.fault) return nullptr;
  const size_t own = body.graph.inputs().size() - body.captures.size();
  return &scopes_.emplace_back(Scope{&body.graph, result.producer(), own, own, result.scope});
}

bool Matcher::match_term(std::string_view& pattern, Place place) {
  const std::string_view word = pattern.substr(0, pattern.find_first_of("(,)"));
  pattern.remove_prefix(word.size());
  if (place.value == nullptr) return false;
  if (word[0] == '?') return names_.emplace(word.substr(1), place).first->second.equals(place);
  if (word == "zeros") return is_zero_row(place);
  if (!pattern.starts_with('(')) {
    int64_t number = 0;
    std::from_chars(word.data(), word.data() + word.size(), number);
    return place.number() == static_cast<double>(number);
  }
  const std::optional<std::vector<Place>> given = arguments(word, place);
  if (!given) return false;
  for (const Place& argument : *given) {
    if (pattern[0] == ')') return false;
    pattern.remove_prefix(1);
    if (!match_term(pattern, argument)) return false;
  }
  const bool is_complete = pattern[0] == ')';
  pattern.remove_prefix(1);
  return is_complete;
}

std::optional<std::vector<Place>> Matcher::arguments(std::string_view function, Place place) {
  const Node* node = place.producer();
  if (node == nullptr) return {};
  if (reduces_first_axis(function, place) ||
      (function == "Cast" && function_of(*node) == Function::cast)) {
    return std::vector{place.input(0)};
  }
  if (function != node->label || function_of(*node) == Function::cast) return {};
  if (function == "Gather" && gather_axis(node) != 0) return {};
  std::vector<Place> places(node->input_count());
  for (size_t i = 0; i < places.size(); ++i) places[i] = place.input(i);
  if (function == "Slice") {
    places.resize(5);
    if ((places[3].value && places[3].number() != 0) ||
        (places[4].value && places[4].number() != 1)) {
      return {};
    }
    places.resize(3);
  }
  const auto* control = node->trait<ControlFlow>();
  if (function != "If" || control == nullptr) return places;
  if (node->outputs().size() != 1) return {};
  places.resize(1);
  size_t first_capture = 1;
  for (const Body& branch : control->bodies()) {
    if (branch.fault) return {};
    scopes_.push_back({&branch.graph, node, 0, first_capture, place.scope});
    places.push_back(result_of(&scopes_.back(), 0));
    first_capture += branch.captures.size();
  }
  return places;
}

}  // namespace lowbit::passes
