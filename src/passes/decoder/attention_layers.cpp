#include "passes/decoder/attention_layers.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "nodes/attention/attention.h"
#include "nodes/attention/grouped_query_attention.h"
#include "passes/matching.h"

namespace lowbit::passes {
namespace {

// The least penalty with which exporters hide a key.
constexpr float kHidden = -10000;

template <typename... Parts>
void expect(bool holds, const Parts&... parts) {
  if (!holds) fail(ErrorCode::unsupported, parts...);
}

const Tensor& evaluated(const Trial& trial, const Value* value) {
  const Tensor* tensor = trial.tensor(value);
  expect(tensor != nullptr, "a mask or a length depends on the tokens");
  return *tensor;
}

// What attention adds to scores of 0, as [1, heads or 1, new tokens, all tokens]. `operands` are
// those after the values.
Tensor score_offsets(ops::AttentionSpec spec, StepLength step, std::vector<Tensor> operands) {
  int64_t heads = 1;
  for (const Tensor& mask : std::span(operands).first(spec.masks.size())) {
    if (mask.rank() >= 3) heads = std::max(heads, mask.shape().end()[-3]);
  }
  const Tensor keys = ops::filled(DType::f32, {1, heads, step.total(), 1}, 0);
  operands.insert(operands.begin(),
                  {ops::filled(DType::f32, {1, heads, step.tokens, 1}, 0), keys, keys});
  std::vector<Shape> shapes;
  std::vector<const void*> inputs;
  for (const Tensor& operand : operands) {
    shapes.push_back(operand.shape());
    inputs.push_back(operand.raw_data());
  }
  spec.input_orders = {};
  spec.output_order = {};
  spec.result = ops::AttentionResult::scores;
  const ops::Step scoring = owning_step(ops::prepare_attention(std::move(spec)), shapes);
  const Shape expected = {1, heads, step.tokens, step.total()};
  expect(scoring.output_shape == expected, "a mask makes scores of shape ", scoring.output_shape);
  Tensor scores = Tensor::empty(DType::f32, expected);
  void* output = scores.raw_data();
  const AlignedBuffer workspace(scoring.workspace.size(1));
  scoring.run({inputs, {&output, 1}, workspace.data()}, calling_thread());
  return scores;
}

// How many tokens a query sees, with its own; 0 for all. The last token of a full context shows it.
size_t causal_window(const ExportedDecoder& model, const Trials& trials,
                     const std::function<Tensor(const Trial&)>& offsets_in) {
  int64_t window = 0;
  for (size_t i = trials.all().size(); i-- > 0;) {
    const Tensor offsets = offsets_in(trials.all()[i]);
    const auto [past, tokens] = trials.all()[i].length;
    const int64_t total = past + tokens;
    for (int64_t row = offsets.size() / total - 1; row >= 0; --row) {
      const int64_t own = past + row % tokens;
      if (model.takes_single_tokens && own + 1 < total) continue;
      const float* scores = offsets.data<float>() + row * total;
      const auto is_shown = [](float score) { return score > kHidden; };
      if (window == 0)
        window = std::max<int64_t>(std::count_if(scores, scores + total, is_shown), 1);
      for (int64_t key = 0; key < total; ++key) {
        const bool is_seen = key <= own && key > own - window;
        if (is_seen ? scores[key] == 0 : scores[key] <= kHidden) continue;
        fail(ErrorCode::unsupported,
             "its mask is not causal, with or without a sliding window: it adds ", scores[key],
             " to the score of token ", own, " for token ", key);
      }
    }
  }
  return window == trials.context_length() ? 0 : static_cast<size_t>(window);
}

// The sizes of an operand of attention, as [heads, tokens, size].
Shape head_sizes(const Shape& stored, const AxisOrder& order) {
  const Shape shape = order.empty() ? stored : permuted(stored, order);
  expect(shape.size() == 3 || (shape.size() == 4 && shape[0] == 1), "an operand has shape ", shape,
         ", but needs [1, heads, tokens, size]");
  return {shape.end() - 3, shape.end()};
}

// One input may hold both halves of a layer's cache.
bool comes_from_cache(const ExportedDecoder& model, const Value* value) {
  value = before_casts(value);
  return model.is_cache(gather_axis(value->producer) == 0 ? before_casts(value->producer->input(0))
                                                          : value);
}

// The new keys (1) or values (2). They must be appended to the cache's, and on their way to
// attention each head may only be repeated. Running those nodes on numbered elements proves that.
const Value* new_heads(const ExportedDecoder& model, const Trial& trial, const Node& attention,
                       size_t input, const AxisOrder& order) {
  std::vector<const Node*> way;
  for (const Value* value = attention.input(input);
       way.empty() || !comes_from_cache(model, way.back()->input(0));
       value = way.back()->input(0)) {
    expect(producer_trait<MovesData>(value) && value->type.dtype == DType::f32,
           "its keys and values are not those of the cache, followed by the new ones");
    way.push_back(value->producer);
  }
  const Node& join = *way.back();
  expect(join.input_count() == 2 && join.trait<MovesData>()->moved_inputs(join) == 2,
         "the cache is not followed by the new keys and values");
  const Shape& added = trial.shape(join.input(1));
  expect(added.size() == 4 && added[0] == 1 && added[2] == trial.length.tokens && added[1] > 0,
         "the new keys or values have shape ", added, ", but need [1, heads, tokens, size]");
  const int64_t size = added[3];
  const auto numbered = [&](int64_t repeats, int64_t first, int64_t tokens) {
    return tabulated(DType::f32, {1, added[1] * repeats, tokens, size}, [&](int64_t i) {
      const int64_t head = i / (tokens * size) / repeats;
      return (head * trial.length.total() + first) * size + i % (tokens * size);
    });
  };
  Tensor moved =
      trial.replay(join, std::array{numbered(1, 0, trial.length.past),
                                    numbered(1, trial.length.past, trial.length.tokens)});
  for (size_t i = way.size() - 1; i-- > 0;) moved = trial.replay(*way[i], std::array{moved});
  const Shape seen = head_sizes(moved.shape(), order);
  moved = (order.empty() ? moved : moved.permute(order)).contiguous();
  expect(are_identical(moved.reshape({1, seen[0], seen[1], seen[2]}),
                       numbered(seen[0] / added[1], 0, trial.length.total())),
         "the heads of its keys and values are not shared by neighbouring heads of the queries");
  return join.input(1);
}

float scale_of(std::optional<float> scale, int64_t size) {
  return scale.value_or(static_cast<float>(1 / std::sqrt(static_cast<double>(size))));
}

void check_lengths(const Trials& trials, const Node& node) {
  using enum ops::GroupedQueryInput::Index;
  for (const Trial& trial : trials.all()) {
    const auto is = [&](size_t input, int64_t number) {
      if (!node.input(input)) return true;
      return integers_of(&evaluated(trial, node.input(input))) == Ints{number};
    };
    expect(is(kLastPlaces, trial.length.total() - 1) && is(kNewCounts, trial.length.tokens),
           "its sequence lengths are not those of the attention mask");
  }
  expect(!node.input(kPositions) || trials.position_offset(node.input(kPositions)) == 0,
         "its positions are not those of the tokens");
}

}  // namespace

bool ExportedDecoder::is_cache(const Value* value) const {
  const auto found = std::ranges::find(graph.inputs(), value);
  return found != graph.inputs().end() &&
         feeds[static_cast<size_t>(found - graph.inputs().begin())] == Feed::cache;
}

AttentionLayer read_attention_layer(const ExportedDecoder& model, const Trials& trials,
                                    const Node& node) {
  const Trial& trial = trials.token();
  const ops::AttentionSpec spec = attention_spec(node, trial.values(node));
  for (const Trial& other : trials.all()) {
    expect(attention_spec(node, other.values(node)) == spec, "its scale depends on the length");
  }
  expect(spec.result == ops::AttentionResult::values && node.writes().type == DType::f32,
         "it must give weighted values, in f32 or less");
  const Value* keys = new_heads(model, trial, node, 1, spec.input_orders[1]);
  const Value* values = new_heads(model, trial, node, 2, spec.input_orders[2]);
  const Shape queries = head_sizes(trial.shape(node.input(0)), spec.input_orders[0]);
  expect(trial.shape(keys) == trial.shape(values) && queries[2] == trial.shape(keys)[3] &&
             queries[1] == trial.length.tokens,
         "the heads of its queries, keys and values differ in size");
  const size_t window = causal_window(model, trials, [&](const Trial& each) {
    std::vector<Tensor> operands;
    for (size_t i = 3; i < node.input_count() && node.op->need(node, i) == Need::data; ++i) {
      operands.push_back(evaluated(each, node.input(i)));
    }
    return score_offsets(spec, each.length, std::move(operands));
  });
  return {{.heads = static_cast<size_t>(queries[0]),
           .key_heads = static_cast<size_t>(trial.shape(keys)[1]),
           .head_size = static_cast<size_t>(queries[2]),
           .scale = scale_of(spec.scale, queries[2]),
           .softcap = spec.softcap,
           .window = window},
          spec,
          keys,
          values};
}

ops::CachedAttentionSpec read_grouped_query_layer(const ExportedDecoder& model,
                                                  const Trials& trials, const Node& node) {
  using enum ops::GroupedQueryInput::Index;
  const ops::GroupedQuerySpec& spec = *grouped_query_spec(&node);
  expect(spec.is_causal, "it is not causal");
  expect(!node.input(kSinks), "sinks and a smooth softmax are not supported");
  expect(node.input(kPastKeys) && model.is_cache(before_casts(node.input(kPastKeys))) &&
             model.is_cache(before_casts(node.input(kPastValues))),
         "it has no cache of its own among the model's inputs");
  check_lengths(trials, node);
  auto window = static_cast<size_t>(std::max<int64_t>(spec.window, 0));
  if (const Value* bias = node.input(kBias)) {
    window = causal_window(model, trials, [&](const Trial& each) {
      const Tensor start = ops::vector_tensor(Ints{each.length.past});
      return score_offsets({.has_heads = true,
                            .masks = {ops::ScoreMask{}},
                            .look_back = spec.window < 0 ? -1 : spec.window - 1,
                            .look_ahead = 0,
                            .has_positions = true},
                           each.length, {evaluated(each, bias), start});
    });
  }
  const int64_t size = trials.token().shape(&node.output()).back() / spec.heads;
  return {.heads = static_cast<size_t>(spec.heads),
          .key_heads = static_cast<size_t>(spec.key_heads),
          .head_size = static_cast<size_t>(size),
          .scale = scale_of(spec.scale, size),
          .softcap = spec.softcap,
          .window = window};
}

}  // namespace lowbit::passes
