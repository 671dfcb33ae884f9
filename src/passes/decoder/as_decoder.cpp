#include "passes/decoder/as_decoder.h"

#include <algorithm>
#include <limits>

#include "graph/control_flow.h"
#include "graph/folding.h"
#include "nodes/matmul/matmul.h"
#include "passes/decoder/rebuilding.h"
#include "tensor/watch.h"

namespace lowbit::passes {
namespace {

Feed feed_named(std::string_view name) {
  if (name == "input_ids") return Feed::tokens;
  if (name == "attention_mask") return Feed::mask;
  if (name == "position_ids" || name == "cache_position") return Feed::positions;
  if (name == "use_cache_branch") return Feed::one;
  if (name == "num_logits_to_keep" || name == "logits_to_keep") return Feed::zero;  // For all.
  if (name.starts_with("past_") && name != "past_sequence_length") return Feed::cache;
  fail(ErrorCode::unsupported, "it has an input \"", name,
       "\", but may only take input_ids, attention_mask, position_ids and past_key_values");
}

ExportedDecoder read_signature(Model& model) {
  ExportedDecoder found = {model.graph, {}, 0};
  for (const ValueInfo& input : model.inputs) found.feeds.push_back(feed_named(input.name));
  if (std::ranges::count(found.feeds, Feed::tokens) == 0 ||
      std::ranges::count(found.feeds, Feed::cache) == 0) {
    fail(ErrorCode::unsupported,
         "it needs the inputs input_ids and past_key_values; export it with its cache");
  }
  const auto logits = std::ranges::find(model.outputs, "logits", &ValueInfo::name);
  if (logits == model.outputs.end()) fail(ErrorCode::unsupported, "it has no output \"logits\"");
  found.logits = static_cast<size_t>(logits - model.outputs.begin());
  return found;
}

// A merged decoder is an If whose first branch has a cache, and whose second has none.
ExportedDecoder cached_branch(const ExportedDecoder& whole) {
  const Value* logits = before_casts(whole.graph.end().input(whole.logits));
  auto* control = producer_trait<ControlFlow>(logits);
  const auto feed_of = [&](const Value* value) -> std::optional<Feed> {
    const std::vector<Value*>& inputs = whole.graph.inputs();
    const auto found = std::ranges::find(inputs, before_casts(value));
    if (found == inputs.end()) return {};
    return whole.feeds[static_cast<size_t>(found - inputs.begin())];
  };
  if (!control || control->bodies().size() != 2 ||
      feed_of(logits->producer->input(0)) != Feed::one) {
    return whole;
  }
  Body& body = control->bodies()[0];
  if (body.fault) throw Error(*body.fault);
  const std::vector<Value*>& outputs = logits->producer->outputs();
  ExportedDecoder branch = {
      body.graph,
      {},
      static_cast<size_t>(std::ranges::find(outputs, logits) - outputs.begin()),
      true};
  for (size_t i = 0; i < body.graph.inputs().size(); ++i) {
    Value* outer = logits->producer->input(1 + i);
    const std::optional<Feed> feed = feed_of(outer);
    branch.feeds.push_back(feed.value_or(Feed::zero));
    if (feed) continue;
    if (!fold_early(*outer)) {
      fail(ErrorCode::unsupported, "its branch with a cache reads more than inputs and constants");
    }
    move_uses(*body.graph.inputs()[i], *body.graph.add_constant(*outer->constant));
  }
  return branch;
}

// DynamicQuantizeLinear takes one scale from all the tokens of a step. Its 8-bit weights meet
// activations that are quantized in blocks instead, which keeps tokens apart and is more accurate.
void quantize_by_blocks(Graph& graph, Node& node) {
  constexpr int64_t kBlockSize = 64;
  const Value* scale = node.trait<Product>() ? node.input(Product::kDataScale) : nullptr;
  const Node* quantize = scale ? scale->producer : nullptr;
  if (!quantize || node.writes().type != DType::f32 || node.input(Product::kBias) ||
      !node.input_type(Product::kWeights).has_rank(2) ||
      quantize->outputs() != std::vector{node.input(Product::kData),
                                         node.input(Product::kDataScale),
                                         node.input(Product::kDataZeroPoint)}) {
    return;
  }
  const auto read = [](const Tensor& levels, const Tensor& scales, const Tensor* zero_points) {
    ops::QuantizedMatrix matrix = {levels.permute({1, 0}), levels.shape()[0], 1, kBlockSize};
    const auto repeated = [&](const Tensor& list) {
      require(list.size() == 1 || list.size() == matrix.rows(), "the weights have ", list.size(),
              " scales or zero points, but ", matrix.rows(), " columns");
      return TensorAccess::view_as(list, list.dtype(), matrix.tiles(),
                                   {list.size() == 1 ? 0 : 1, 0});
    };
    matrix.scales = repeated(scales);
    if (zero_points) matrix.zero_points = repeated(*zero_points);
    return matrix;
  };
  std::vector<Value*> inputs(Product::kInputCount);
  inputs[Product::kData] = quantize->input(0);
  for (const size_t i : {Product::kWeights, Product::kWeightScale, Product::kWeightZeroPoint}) {
    inputs[i] = node.input(i);
  }
  const TensorType& weights = node.input_type(Product::kWeights);
  NewOp op = {node.label, block_matmul_op(DType::f32, weights.dimension(0), weights.dimension(1),
                                          ops::BlockArithmetic::integers, read)};
  graph.replace(node, graph.insert(node, node.origin, std::move(op), inputs).output());
}

// A file may leave the cache's heads and their size free. Those of the new tokens tell them.
void infer_cache_sizes(const ExportedDecoder& model, const Node& join) {
  const auto* moves = join.trait<MovesData>();
  if (!moves || moves->moved_inputs(join) != 2) return;
  const std::vector<Value*>& inputs = model.graph.inputs();
  const auto past = std::ranges::find(inputs, before_casts(join.input(0)));
  if (past == inputs.end() || !model.is_cache(*past) || !(*past)->type.has_rank(4)) return;
  for (const int axis : {1, 3}) {
    int64_t& size = (*(*past)->type.shape)[static_cast<size_t>(axis)];
    if (size == kUnknown) size = join.input_type(1).dimension(axis);
  }
}

void recognize_layers(const ExportedDecoder& model) {
  Graph& graph = model.graph;
  remove_dead_nodes(graph, Dead::all);
  keep_blocks_packed(graph);
  fold_constants(graph, Fold::all_but_dequantize);
  graph.for_each([&](Node& node) {
    infer_cache_sizes(model, node);
    node.infer();
  });
  recognize_formulas(graph);
  recognize_attention(graph);
  fuse_dynamic_products(graph);
  graph.for_each([&](Node& node) { quantize_by_blocks(graph, node); });
  remove_dead_nodes(graph, Dead::all);
}

// The next step's past is this step's present, so that must hold every token.
void check_presents(const ExportedDecoder& model, const Trials& trials) {
  const Node& outputs = model.graph.end();
  for (size_t i = 0; i < outputs.input_count(); ++i) {
    const Shape* shape = trials.end().find_shape(outputs.input(i));
    if (!shape || shape->size() < 4 || shape->end()[-2] == trials.context_length()) continue;
    fail(ErrorCode::unsupported, "for ", trials.context_length(),
         " tokens it returns a cache of shape ", *shape);
  }
}

}  // namespace

Decoder as_decoder(Model model, size_t context_length) {
  try {
    require(context_length <= std::numeric_limits<int32_t>::max(), "the context length is ",
            context_length, ", but must be below 2^31");
    const ExportedDecoder exported = cached_branch(read_signature(model));
    recognize_layers(exported);
    const Trials trials(exported.graph, exported.feeds, static_cast<int64_t>(context_length));
    check_presents(exported, trials);
    Decoder decoder = rebuild(exported, trials);
    if (context_length > 0)
      decoder.context_length = std::min(decoder.context_length, context_length);
    return decoder;
  } catch (const Error& error) {
    fail(error.code(), "it cannot run as a language model: ", error.what());
  }
}

}  // namespace lowbit::passes
