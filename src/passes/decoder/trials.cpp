#include "passes/decoder/trials.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "graph/control_flow.h"
#include "graph/folding.h"
#include "nodes/attention/grouped_query_attention.h"
#include "passes/matching.h"

namespace lowbit::passes {
namespace {

constexpr StepLength kPrompt = {0, 3};
constexpr StepLength kToken = {5, 1};
constexpr int64_t kLeastContext = 8;

Shape fed_shape(Feed feed, const TensorType& declared, StepLength step) {
  Shape shape = declared.shape.value_or(Shape());
  switch (feed) {
    case Feed::tokens:
      return {1, step.tokens};
    case Feed::mask:
      return {1, step.total()};
    case Feed::positions:
      return declared.has_rank(1) ? Shape{step.tokens} : Shape{1, step.tokens};
    case Feed::cache:
      require(shape.size() >= 4,
              "an input of the cache must have the axes [batch, heads, tokens, size]");
      shape.end()[-4] = 1;
      shape.end()[-2] = step.past;
      return shape;
    default:
      return Shape(shape.size(), 1);
  }
}

std::optional<Tensor> fed_tensor(Feed feed, DType type, const Shape& shape, StepLength step) {
  if (feed == Feed::tokens || feed == Feed::cache) return {};
  if (feed == Feed::positions)
    return tabulated(type, shape, [&](int64_t i) { return step.past + i; });
  return ops::filled(type, shape, feed == Feed::zero ? 0 : 1);
}

// The last length from `good` on, and before `bad`, that still `holds`.
int64_t last_length(int64_t good, int64_t bad, const std::function<bool(int64_t)>& holds) {
  while (bad - good > 1) {
    const int64_t middle = good + (bad - good) / 2;
    (holds(middle) ? good : bad) = middle;
  }
  return good;
}

}  // namespace

// Gives a graph's values the shapes and the elements of one step, for as long as it lives.
class Trial::Sweep {
 public:
  Sweep(Graph& graph, Trial& trial) : graph_(graph), trial_(trial) {}
  Sweep(const Sweep&) = delete;
  Sweep& operator=(const Sweep&) = delete;

  ~Sweep() {
    for (auto& [value, sample] : before_) {
      value->type = std::move(sample.type);
      value->constant = std::move(sample.tensor);
    }
  }

  void feed(Value& value, const Shape& shape, const std::optional<Tensor>& tensor) {
    remember(value);
    value.type.shape = shape;
    value.constant = tensor;
  }

  // What follows from constants alone is left out, unless `takes_all`: it is weights.
  void run(bool takes_all) {
    graph_.for_each([&](Node& node) {
      bool varies = takes_all;
      for (size_t i = 0; i < node.input_count(); ++i) varies |= varying_.contains(node.input(i));
      if (varies) visit(node);
    });
  }

  void keep_samples() const {
    trial_.samples_.resize(graph_.value_count());
    for (const Value* value : varying_) trial_.samples_[value->id] = {value->type, value->constant};
  }

 private:
  void remember(Value& value) {
    before_.push_back({&value, {value.type, value.constant}});
    varying_.insert(&value);
  }

  void visit(Node& node) {
    for (Value* output : node.outputs()) remember(*output);
    node.infer();
    if (grouped_query_spec(&node)) check_angles(node);
    const std::vector<Tensor> results = is_foldable(node) ? folded(node) : branch_results(node);
    for (size_t i = 0; i < results.size(); ++i) {
      node.output(i).type.shape = results[i].shape();
      node.output(i).constant = results[i];
    }
  }

  void check_angles(const Node& node) const {
    const Value* cosines = node.input(ops::GroupedQueryInput::kCosines);
    const int64_t rows = cosines ? cosines->type.dimension(0) : kUnknown;
    require(rows == kUnknown || rows >= trial_.length.total(), "the cosines and sines cover ", rows,
            " positions");
  }

  // None, unless the node chooses between two bodies by what has been evaluated.
  std::vector<Tensor> branch_results(const Node& node) const {
    auto* control = node.trait<ControlFlow>();
    if (!control || control->bodies().size() != 2) return {};
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < node.input_count(); ++i) {
      if (!node.constant(i)) return {};
      inputs.push_back(*node.constant(i));
    }
    return control->run(inputs, [&](size_t index, std::span<const Tensor> given) {
      trial_.conditions.push_back(index == 0);
      return body_results(control->bodies()[index], given);
    });
  }

  std::vector<Tensor> body_results(Body& body, std::span<const Tensor> inputs) const {
    if (body.fault) throw Error(*body.fault);
    Sweep sweep(body.graph, trial_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      sweep.feed(*body.graph.inputs()[i], inputs[i].shape(), inputs[i]);
    }
    sweep.run(/*takes_all=*/true);
    std::vector<Tensor> results;
    for (size_t i = 0; i < body.graph.end().input_count(); ++i) {
      const Tensor* result = body.graph.end().constant(i);
      if (result == nullptr) return {};
      results.push_back(*result);
    }
    return results;
  }

  Graph& graph_;
  Trial& trial_;
  std::vector<std::pair<Value*, Sample>> before_;
  std::unordered_set<const Value*> varying_;
};

Trial::Trial(Graph& graph, std::span<const Feed> feeds, StepLength step) : length(step) {
  Sweep sweep(graph, *this);
  for (size_t i = 0; i < feeds.size(); ++i) {
    Value& input = *graph.inputs()[i];
    if (input.uses.empty()) continue;
    const Shape sizes = fed_shape(feeds[i], input.type, step);
    sweep.feed(input, sizes, fed_tensor(feeds[i], input.type.dtype, sizes, step));
  }
  sweep.run(/*takes_all=*/false);
  sweep.keep_samples();
}

const Tensor* Trial::tensor(const Value* value) const {
  const std::optional<Tensor>& found =
      value->constant ? value->constant : samples_[value->id].tensor;
  return found ? &*found : nullptr;
}

const Shape* Trial::find_shape(const Value* value) const {
  const TensorType& sampled = samples_[value->id].type;
  const TensorType& type = sampled.shape ? sampled : value->type;
  return type.shape && std::ranges::count(*type.shape, kUnknown) == 0 ? &*type.shape : nullptr;
}

const Shape& Trial::shape(const Value* value) const {
  const Shape* found = find_shape(value);
  if (!found) fail(ErrorCode::unsupported, "a shape does not follow from the number of tokens");
  return *found;
}

Values Trial::values(const Node& node) const {
  Values values{std::vector<const Tensor*>(node.input_count())};
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (!node.input(i) || node.op->need(node, i) != Need::value) continue;
    values.tensors[i] = tensor(node.input(i));
    if (!values[i]) fail(ErrorCode::unsupported, "input ", i, " depends on the tokens");
  }
  return values;
}

Tensor Trial::replay(const Node& node, std::span<const Tensor> given) const {
  std::vector<const Tensor*> operands;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (!node.input(i) || node.op->need(node, i) == Need::value) continue;
    operands.push_back(i < given.size() ? &given[i] : tensor(node.input(i)));
    if (!operands.back()) fail(ErrorCode::unsupported, "input ", i, " depends on the tokens");
    shapes.push_back(operands.back()->shape());
  }
  const Binder binder = node.op->prepare(node, values(node));
  return evaluate(node, binder(shapes), operands)[0];
}

Trials::Trials(Graph& graph, std::span<const Feed> feeds, int64_t context_length) {
  all_.emplace_back(graph, feeds, kPrompt);
  all_.emplace_back(graph, feeds, kToken);
  std::optional<Trial> latest;
  const auto fits = [&](int64_t total, int64_t tokens) {
    try {
      latest = Trial(graph, feeds, {total - tokens, tokens});
      return true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      return false;
    }
  };
  // Some graphs take several tokens only as a first prompt.
  const int64_t tokens = fits(kToken.total(), 2) ? 2 : 1;
  // The graph's limit shows as an index beyond a table of positions.
  int64_t most = context_length == 0 ? kDefaultLength : std::max(context_length, kLeastContext);
  if (!fits(most, tokens)) {
    most = last_length(kLeastContext, most, [&](int64_t total) { return fits(total, tokens); });
    latest = Trial(graph, feeds, {most - tokens, tokens});
  }
  if (tokens == 1) all_.emplace_back(graph, feeds, StepLength{most - 2, 1});
  all_.push_back(*std::move(latest));
  if (end().conditions == token().conditions) return;
  short_length_ = last_length(kToken.total(), most, [&](int64_t total) {
    return Trial(graph, feeds, {total - 1, 1}).conditions == token().conditions;
  });
}

bool Trials::is_evaluated(const Value* value) const {
  return std::ranges::all_of(all_, [&](const Trial& trial) { return trial.tensor(value); });
}

const Tensor* Trials::invariant(const Value* value) const {
  if (!is_evaluated(value)) return nullptr;
  const Tensor* first = prompt().tensor(value);
  const auto agrees = [&](const Trial& trial) {
    return are_identical(*trial.tensor(value), *first);
  };
  return std::ranges::all_of(all_, agrees) ? first : nullptr;
}

std::optional<int64_t> Trials::position_offset(const Value* value) const {
  const DType type = value->type.dtype;
  if (!is_evaluated(value) || (type != DType::s64 && type != DType::s32) ||
      prompt().tensor(value)->size() != kPrompt.tokens) {
    return {};
  }
  // In 32 bits, so that the sums below cannot overflow.
  const int64_t offset = ops::elements_as<int32_t>(*prompt().tensor(value))[0];
  for (const Trial& trial : all_) {
    const Tensor& found = *trial.tensor(value);
    const auto position = [&](int64_t i) { return trial.length.past + i + offset; };
    if (found.size() != trial.length.tokens ||
        !are_identical(found, tabulated(type, found.shape(), position))) {
      return {};
    }
  }
  return offset;
}

bool are_identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  return a.size() == 0 || a.raw_data() == b.raw_data() ||
         std::memcmp(a.raw_data(), b.raw_data(), storage_size(a.dtype(), a.size())) == 0;
}

Tensor tabulated(DType type, const Shape& shape, const std::function<int64_t(int64_t)>& element) {
  const Tensor numbers = Tensor::empty(DType::s64, shape);
  auto* to = static_cast<int64_t*>(numbers.raw_data());
  for (int64_t i = 0; i < numbers.size(); ++i) to[i] = element(i);
  Tensor result = Tensor::empty(type, shape);
  ops::cast_elements(numbers, type, result.raw_data());
  return result;
}

const Value* before_casts(const Value* value) {
  while (const Value* source = argument_of(value, Function::cast)) value = source;
  return value;
}

}  // namespace lowbit::passes
