// The loops over bags that PyTorch's two exporters write.
#include <algorithm>

#include "graph/function.h"
#include "nodes/sequence/sequence.h"
#include "passes/bags/bag_forms.h"

namespace lowbit::passes {
namespace {

constexpr std::pair<const char*, ops::BagMode> kModes[] = {
    {"sum", ops::BagMode::sum}, {"mean", ops::BagMode::mean}, {"max", ops::BagMode::max}};
// Sizes are followed through at most so many nodes.
constexpr int kLongestSizeChain = 16;

// A number that is the length of `vector`, or 0 if that is null, plus `extra`.
struct Count {
  const Value* vector;
  int64_t extra;

  Count operator+(int64_t more) const { return {vector, extra + more}; }
  bool operator==(const Count&) const = default;
};

bool is_vector(const Place& place) { return place.value && place.value->type.has_rank(1); }

bool is_tail(Matcher& matcher, Place place) {
  return matcher.match(text("Slice(?whole,1,", INT64_MAX, ")"), place);
}

Count length_of(Place vector) {
  int64_t extra = 0;
  for (int step = 0; step < kLongestSizeChain; ++step) {
    if (vector.value->type.size() != kUnknown) return {nullptr, vector.value->type.size() + extra};
    Matcher form;
    if (!is_vector(vector.input(0))) break;
    if (form.match("Concat(?a,?b)", vector) && form["b"].value->type.size() == 1) {
      ++extra;
    } else if (is_tail(form, vector)) {
      --extra;
    } else if (!form.match("Reshape(?a,-1)", vector) &&
               !form.match("ScatterElements(?a,?b,?c)", vector)) {
      break;
    }
    vector = vector.input(0);
  }
  return {vector.value, extra};
}

bool counts(Place number, Count expected) {
  for (int step = 0; number.value != nullptr && step < kLongestSizeChain; ++step) {
    if (const std::optional<double> known = number.number()) {
      return expected.vector == nullptr && *known == static_cast<double>(expected.extra);
    }
    Matcher form;
    if (number.value->type.size() != 1) return false;
    if (form.match("Size(?a)", number) || form.match("Shape(?a)", number)) {
      return is_vector(form["a"]) && length_of(form["a"]) == expected;
    }
    if (form.match("Sub(?a,1)", number)) {
      ++expected.extra;
    } else if (!form.match("Gather(?a,0)", number)) {
      return false;
    }
    number = form["a"];
  }
  return false;
}

bool are_ones(Place weights, Place indices) {
  Matcher form;
  if (form.match("Expand(1,?count)", weights)) return counts(form["count"], length_of(indices));
  const Tensor* constant = weights.constant();
  return constant && Count{nullptr, constant->size()} == length_of(indices) &&
         std::ranges::count(ops::elements_as<float>(*constant), 1.0F) == constant->size();
}

bool take_bounds(Place bounds, BagForm& bag) {
  bag.inputs[kBagOffsets] = bounds;
  bag.spec.has_last_offset = true;
  return is_vector(bounds) && is_vector(bag.inputs[kBagIndices]) &&
         (!bag.inputs[kBagWeights].value ||
          (is_vector(bag.inputs[kBagWeights]) && bag.spec.mode != ops::BagMode::max));
}

// Whether `ends` are `starts` without the first.
bool follow(Matcher& matcher, Place starts, Place ends) {
  if (is_tail(matcher, ends)) return matcher["whole"].equals(starts);
  return starts.constant() && ends.constant() && is_vector(starts) && is_vector(ends) &&
         integers_of(ends.constant()) ==
             ops::elements_as<int64_t>(starts.constant()->slice(0, 1, INT64_MAX));
}

// The rows of all indices, each times its weight.
bool match_weighted_rows(Matcher& matcher, Place rows, BagForm& bag) {
  if (match_look_up(rows, true, bag)) return true;
  if (!matcher.match("Mul(?all_rows,?column)", rows) ||
      !match_look_up(matcher["all_rows"], true, bag)) {
    return false;
  }
  const Place indices = bag.inputs[kBagIndices];
  if (!matcher.match("Unsqueeze(?weights,1)", matcher["column"])) {
    return matcher["column"].value->type.dimension(1) == 1 && are_ones(matcher["column"], indices);
  }
  if (!are_ones(matcher["weights"], indices)) bag.inputs[kBagWeights] = matcher["weights"];
  return true;
}

// A loop that goes on while a counter is below a limit, and carries one other value. It binds the
// counter and that value in the body to the names that end in `suffix`, and its limit too.
struct CountingLoop {
  Place first_count;
  Place first_value;
  Place next_value;
};

std::optional<CountingLoop> match_counting_loop(Matcher& matcher, Place result,
                                                const char* suffix) {
  const Scope* body = matcher.enter_loop(result);
  if (!body || body->own_inputs != 4 || body->node->outputs().size() != 2) return {};
  const size_t value = result.value == &body->node->output(0) ? 2 : 3;
  const size_t counter = 5 - value;
  matcher.bind(text("i", suffix), {body->graph->inputs()[counter], body});
  matcher.bind(text("carried", suffix), {body->graph->inputs()[value], body});
  matcher.bind(text("first", suffix), result.input(counter));
  const std::string next = text("Add(?i", suffix, ",1)");
  if (!matcher.match(text(INT64_MAX), result.input(0)) ||
      !matcher.match(next, result_of(body, counter - 1)) ||
      !matcher.match(text("Less(", next, ",?limit", suffix, ")"), result_of(body, 0))) {
    return {};
  }
  const std::optional<double> first = result.input(counter).number();
  const std::optional<double> limit = matcher[text("limit", suffix)].number();
  const bool starts =
      first && limit
          ? result.input(1).number() == (*first < *limit ? 1 : 0)
          : matcher.match(text("Less(?first", suffix, ",?limit", suffix, ")"), result.input(1));
  if (!starts) return {};
  return CountingLoop{result.input(counter), result.input(value), result_of(body, value - 1)};
}

// A bag as a slice of all rows.
bool match_sliced_bag(Matcher& matcher, Place item, BagForm& bag) {
  const char* start = "Slice(?bounds,Reshape(?i,-1),Add(Reshape(?i,-1),1))";
  const char* end = "Slice(?bounds,Add(Reshape(?i,-1),1),Add(Reshape(?i,-1),2))";
  const std::string rows = text("Slice(?rows,", start, ",", end, ")");
  const std::string sum = text("sums(", rows, ")");
  const std::string rest = text("Sub(?count,", start, ")");
  const std::string quotient = text("Div(", sum, ",Cast(", rest, "))");
  const auto has_form = [&](ops::BagMode mode, const auto&... parts) {
    bag.spec.mode = mode;
    return matcher.match(text("If(Equal(", start, ",", end, "),zeros,", parts..., ")"), item);
  };
  if (has_form(ops::BagMode::sum, sum)) return true;
  bag.spec.last_bag_runs_on = true;
  const std::string others = text("means(", rows, ")");
  return has_form(ops::BagMode::mean, "If(Equal(?i,?last),If(Greater(0,", rest, "),", quotient, ",",
                  sum, "),", others, ")") ||
         has_form(ops::BagMode::mean, "If(Equal(?i,?last),", quotient, ",", others, ")") ||
         has_form(ops::BagMode::max, "maxs(If(Equal(?i,?last),Slice(?rows,", start, ",?count),",
                  rows, "))");
}

// A bag whose positions an inner loop lists, but for those of the padding index.
bool match_padded_bag(Matcher& matcher, Place item, BagForm& bag) {
  bag.spec.last_bag_runs_on = false;
  const bool has_form = std::ranges::any_of(kModes, [&](const auto& mode) {
    bag.spec.mode = mode.second;
    return matcher.match(
        text("If(Equal(Size(?kept),0),zeros,", mode.first, "s(Gather(?rows,?kept)))"), item);
  });
  const auto loop = has_form ? match_counting_loop(matcher, matcher["kept"], "2") : std::nullopt;
  if (!loop || loop->first_value.value->type.shape != Shape{0} ||
      !matcher.match("Gather(?bounds,?i)", loop->first_count) ||
      !matcher.match("Gather(?bounds,Add(?i,1))", matcher["limit2"]) ||
      !matcher.match(
          "If(Not(Equal(?index,?padding),1),Concat(?carried2,Reshape(?i2,-1)),?carried2)",
          loop->next_value)) {
    return false;
  }
  const char* index = "Gather(?indices,?i2)";
  const std::optional<double> padding = matcher["padding"].number();
  if (!padding || *padding < 0 || *padding > 0x1p53) return false;
  bag.spec.padding = static_cast<int64_t>(*padding);
  return matcher.match(index, matcher["index"]) ||
         matcher.match(text("If(Less(", index, ",0),Add(", index, ",?table_rows),", index, ")"),
                       matcher["index"]);
}

}  // namespace

bool match_stacking_loop(Matcher& matcher, Place result, BagForm& bag) {
  const Scope* body = matcher.enter_loop(result);
  if (!body || body->own_inputs != 2 || body->node->outputs().size() != 1) return false;
  const Place goes_on = result_of(body, 0);
  if (result.input(1).number() != 1 ||
      (goes_on.value != body->graph->inputs()[1] && goes_on.number() != 1)) {
    return false;
  }
  matcher.bind("i", {body->graph->inputs()[0], body});
  Place item = result_of(body, 1);
  if (item.value->type.dtype == DType::f16 && matcher.match("Cast(?item)", item))
    item = matcher["item"];
  const bool reduces = std::ranges::any_of(kModes, [&](const auto& mode) {
    bag.spec.mode = mode.second;
    return matcher.match(text(mode.first, "(?terms)"), item);
  });
  if (!reduces) return false;
  const char* span = ",Unsqueeze(Gather(?starts,?i),0),Unsqueeze(Gather(?ends,?i),0))";
  const bool has_weights =
      matcher.match(text("Mul(?rows,Unsqueeze(Slice(?weights", span, ",1))"), matcher["terms"]);
  if (!match_look_up(matcher[has_weights ? "rows" : "terms"], true, bag) ||
      !matcher.match(text("Slice(?indices", span), bag.inputs[kBagIndices])) {
    return false;
  }
  bag.inputs[kBagIndices] = matcher["indices"];
  bag.inputs[kBagWeights] = matcher["weights"];
  const bool is_copy = matcher.match(text("Slice(?bounds,0,", INT64_MAX, ")"), matcher["starts"]);
  const Place bounds = matcher[is_copy ? "bounds" : "starts"];
  return take_bounds(bounds, bag) && follow(matcher, bounds, matcher["ends"]) &&
         counts(result.input(0), length_of(bounds) + -1);
}

bool match_collecting_loop(Matcher& matcher, Place result, BagForm& bag) {
  if (!joins_first_axis(result.producer())) return false;
  const auto loop = match_counting_loop(matcher, result.input(0), "");
  const Node* empty = loop ? loop->first_value.producer() : nullptr;
  if (!empty || empty->label != "SequenceEmpty" || loop->first_count.number() != 0 ||
      !matcher.match("SequenceInsert(?carried,?item)", loop->next_value) ||
      !(match_sliced_bag(matcher, matcher["item"], bag) ||
        match_padded_bag(matcher, matcher["item"], bag)) ||
      !match_weighted_rows(matcher, matcher["rows"], bag) || !take_bounds(matcher["bounds"], bag)) {
    return false;
  }
  const Place indices = bag.inputs[kBagIndices];
  const Count bags = length_of(matcher["bounds"]) + -1;
  const auto counts_if_named = [&](const char* name, Count expected) {
    return !matcher[name].value || counts(matcher[name], expected);
  };
  const Value& table = *bag.inputs[kBagTable].value;
  return counts(matcher["limit"], bags) && counts_if_named("last", bags + -1) &&
         counts_if_named("count", length_of(indices)) &&
         counts_if_named("table_rows", {nullptr, table.type.dimension(0)}) &&
         (!matcher["indices"].value || matcher["indices"].equals(indices));
}

}  // namespace lowbit::passes
