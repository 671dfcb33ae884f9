// Each value gets a counterpart in the new graph: a constant if it is the same in all trials, the
// decoder's positions if it equals those, or else the result of its own operator, which must then
// keep the tokens apart. Masks, lengths and the cache get none, which is an error only if the
// logits need them other than through attention. After the last attention, only the wanted rows go
// on.
#include "passes/decoder/rebuilding.h"

#include <algorithm>
#include <map>

#include "graph/control_flow.h"
#include "nodes/attention/attention.h"
#include "nodes/attention/cached_attention.h"
#include "nodes/attention/grouped_query_attention.h"
#include "nodes/elementwise/elementwise.h"
#include "passes/decoder/token_rows.h"
#include "passes/matching.h"

namespace lowbit::passes {
namespace {

// Why a value has no counterpart. Its readers inherit it.
struct Fault : std::exception {
  Fault(Origin node, Error cause) : origin(std::move(node)), error(std::move(cause)) {}

  Origin origin;
  Error error;
};

struct Counterpart {
  Value* value = nullptr;
  Value* wanted = nullptr;  // Only the rows whose logits are asked for.
  bool has_tokens = false;
  std::shared_ptr<const Fault> fault = {};
};

bool attends(const Node& node) { return is_attention(&node) || grouped_query_spec(&node); }

Value* reshaped(Builder& g, Value* value, const Shape& shape) {
  return value->type.shape == shape ? value : g.add(reshape_op(), {value, list_of(g, shape)});
}

Value* reordered(Builder& g, Value* value, const AxisOrder& order) {
  return order.empty() ? value : g.add(transpose_op(order), {value});
}

class Rebuilder {
 public:
  Rebuilder(const ExportedDecoder& model, const Trials& trials)
      : model_(model),
        trials_(trials),
        inputs_(decoder_.graph),
        counterparts_(model.graph.value_count()) {}

  Decoder run() && {
    Builder g(decoder_.graph, {"input", "Cast"});
    for (size_t i = 0; i < model_.feeds.size(); ++i) {
      const Value* input = model_.graph.inputs()[i];
      if (model_.feeds[i] == Feed::tokens) set(input, cast(g, inputs_.tokens, input->type.dtype));
      take_positions(g, input);
    }
    model_.graph.for_each([&](const Node& node) { layers_left_ += attends(node) ? 1 : 0; });
    if (layers_left_ == 0) fail(ErrorCode::unsupported, "no attention was recognised in it");
    model_.graph.for_each([&](Node& node) { visit(node); });
    try {
      add_logits(g);
    } catch (const Fault& fault) {
      fail_at(fault.origin, fault.error);
    }
    decoder_.context_length = static_cast<size_t>(trials_.context_length());
    return std::move(decoder_);
  }

 private:
  void visit(Node& node) {
    std::shared_ptr<const Fault> fault;
    const bool is_layer = attends(node);
    try {
      translate(node);
    } catch (const Fault& inherited) {
      fault = std::make_shared<Fault>(inherited);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported && error.code() != ErrorCode::invalid_argument)
        throw;
      fault = std::make_shared<Fault>(node.origin, error);
    }
    for (const Value* output : node.outputs()) counterparts_[output->id].fault = fault;
    if (is_layer) --layers_left_;
  }

  void translate(Node& node) {
    const auto is_invariant = [&](const Value* value) { return trials_.invariant(value); };
    if (std::ranges::all_of(node.outputs(), is_invariant)) return;
    Builder g(decoder_.graph, node.origin);
    if (node.outputs().size() == 1 && take_positions(g, &node.output())) return;
    if (grouped_query_spec(&node)) return add_grouped_query(g, node);
    if (is_attention(&node)) return add_attention(g, node);
    if (gather_axis(&node) == 0 && trials_.is_evaluated(node.input(0)) &&
        !is_invariant(node.input(0)) && trials_.position_offset(node.input(1)) == 0) {
      return set_rows(g, &node.output(), rows_at_positions(g, node.input(0)));
    }
    move_node(g, node);
  }

  void set(const Value* exported, Value* value) {
    counterparts_[exported->id] = {.value = value, .has_tokens = true};
  }

  void set_rows(Builder& g, const Value* exported, Value* rows) {
    set(exported, reshaped(g, rows, token_axis(trials_, exported).shape));
  }

  bool take_positions(Builder& g, const Value* exported) {
    const std::optional<int64_t> offset = trials_.position_offset(exported);
    if (!offset) return false;
    Value* positions = inputs_.positions;
    if (*offset != 0) {
      positions = apply(g, ops::BinaryFunction::add, positions,
                        scalar_like(g, positions, static_cast<double>(*offset)));
    }
    set_rows(g, exported, cast(g, positions, exported->type.dtype));
    return true;
  }

  Value* counterpart(Builder& g, const Value* exported) {
    Counterpart& found = counterparts_[exported->id];
    if (!found.value && !found.wanted) found.value = constant_for(g, exported);
    if (!found.has_tokens || layers_left_ > 0) return found.value;
    if (found.wanted == nullptr) {
      const TokenAxis tokens = token_axis(trials_, exported);
      if (tokens.rows != 1)
        fail(ErrorCode::unsupported, "an input has several rows for each token");
      found.wanted = g.add(named("Gather", gather_op(static_cast<int64_t>(tokens.axis))),
                           {found.value, inputs_.wanted});
    }
    return found.wanted;
  }

  Value* constant_for(Builder& g, const Value* exported) const {
    if (const Tensor* tensor = trials_.invariant(exported)) {
      Value* constant = g.constant(*tensor);
      constant->was_half = exported->was_half;
      return constant;
    }
    if (trials_.is_evaluated(exported)) {
      fail(ErrorCode::unsupported,
           "an input depends on the sequence's length, and not just on each "
           "token's position");
    }
    if (const auto& fault = counterparts_[exported->id].fault) throw Fault(*fault);
    fail(ErrorCode::unsupported,
         "it reads the key-value cache, but not for attention in a form that "
         "was recognised");
  }

  // A list of sizes or bounds, of which each may grow evenly with the number of new tokens.
  Value* list_counterpart(Builder& g, const Value* exported) {
    if (exported->type.dtype != DType::s64 || !trials_.is_evaluated(exported) ||
        trials_.invariant(exported)) {
      return counterpart(g, exported);
    }
    const Tensor& single = *trials_.token().tensor(exported);
    const Ints first = integers_of(&single);
    const Ints third = integers_of(trials_.prompt().tensor(exported));
    if (third.size() != first.size()) return constant_for(g, exported);
    const auto list_for = [&](int64_t tokens) {
      return tabulated(DType::s64, single.shape(), [&](size_t i) {
        const int64_t step = checked_add(third[i], checked_mul(first[i], -1)) / 2;
        return checked_add(first[i], checked_mul(step, tokens - 1));
      });
    };
    for (const Trial& trial : trials_.all()) {
      const bool grows_evenly =
          are_identical(*trial.tensor(exported), list_for(trial.length.tokens));
      if (!grows_evenly) return constant_for(g, exported);
    }
    using enum ops::BinaryFunction;
    Value* count = layers_left_ > 0 ? g.add(shape_op(1, 2), {inputs_.tokens})
                                    : g.add(shape_op(), {inputs_.wanted});
    Value* start = g.constant(list_for(0));
    return apply(g, add, start,
                 apply(g, multiply, apply(g, subtract, g.constant(single), start), count));
  }

  void move_node(Builder& g, Node& node) {
    std::vector<Value*> inputs(node.input_count());
    std::vector<bool> has_tokens(inputs.size());
    const bool moves_data = node.trait<MovesData>() != nullptr;
    const auto is_list = [&](size_t i) {
      return moves_data && node.op->need(node, i) == Need::value;
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!node.input(i) || is_list(i)) continue;
      inputs[i] = counterpart(g, node.input(i));
      has_tokens[i] = counterparts_[node.input(i)->id].has_tokens;
    }
    if (node.trait<ControlFlow>())
      fail(ErrorCode::unsupported, "its bodies cannot be part of a decoder");
    const bool has_rows = std::ranges::count(has_tokens, true) > 0;
    if (has_rows) check_token_wise(trials_, node, has_tokens);
    const auto keep = [&](size_t output, Value* result) {
      Counterpart& kept = counterparts_[node.output(output).id];
      kept.has_tokens = has_rows;
      (has_rows && layers_left_ == 0 ? kept.wanted : kept.value) = result;
    };
    if (has_rows && only_reshapes(trials_, node)) {
      return keep(0, reshaped(g, inputs[0], token_axis(trials_, &node.output()).shape));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!node.input(i) || !is_list(i)) continue;
      inputs[i] = has_rows ? list_counterpart(g, node.input(i)) : constant_for(g, node.input(i));
    }
    const Node& moved = g.add_node({node.label, std::move(node.op)}, inputs);
    for (size_t i = 0; i < moved.outputs().size(); ++i) {
      Value* result = &moved.output(i);
      keep(i, has_rows ? reshaped(g, result, token_axis(trials_, &node.output(i)).shape) : result);
    }
  }

  // The table may be cut to the sequence's length, or be another one for a long sequence.
  Value* rows_at_positions(Builder& g, const Value* exported) {
    Value*& rows = position_rows_[exported];
    if (rows != nullptr) return rows;
    if (!trials_.is_evaluated(exported))
      fail(ErrorCode::unsupported, "a table depends on the tokens");
    const auto look_up = [&](const Tensor& table, Value* positions) {
      return g.add(named("Gather", gather_op(0)), {g.constant(table), positions});
    };
    const Tensor& longest = *trials_.end().tensor(exported);
    const auto is_start = [&](const Trial& trial) {
      const Tensor& table = *trial.tensor(exported);
      return table.rank() > 0 && longest.rank() > 0 &&
             are_identical(table, longest.slice(0, 0, table.shape()[0]));
    };
    if (std::ranges::all_of(trials_.all(), is_start))
      return rows = look_up(longest, inputs_.positions);
    const Tensor& shortest = *trials_.token().tensor(exported);
    const int64_t limit = trials_.short_length();
    if (limit == 0 || !producer_trait<ControlFlow>(before_casts(exported)) ||
        shortest.rank() != 2 || !are_identical(shortest, *trials_.prompt().tensor(exported))) {
      fail(ErrorCode::unsupported, "a table of positions changes with the sequence's length");
    }
    decoder_.short_length = static_cast<size_t>(limit);
    Value* first = scalar_like(g, inputs_.positions, 0);
    Value* short_positions = where(g, inputs_.is_long, first, inputs_.positions);
    return rows = where(g, reshaped(g, inputs_.is_long, {1, kUnknown, 1}),
                        look_up(longest, inputs_.positions), look_up(shortest, short_positions));
  }

  Value* attend(Builder& g, const ops::CachedAttentionSpec& spec, std::vector<Value*> operands) {
    operands.push_back(inputs_.caches);
    return g.add(cached_attention_op(decoder_, spec), operands);
  }

  // For an operand that must have a part for each token along this axis.
  Value* token_rows(Builder& g, const Value* exported, size_t axis) {
    Value* rows = counterpart(g, exported);
    const TokenAxis tokens = token_axis(trials_, exported);
    if (tokens.axis != axis || tokens.rows != 1) {
      fail(ErrorCode::unsupported, "an input does not have the new tokens on axis ", axis);
    }
    return rows;
  }

  void add_grouped_query(Builder& g, const Node& node) {
    using enum ops::GroupedQueryInput::Index;
    const ops::CachedAttentionSpec spec = read_grouped_query_layer(model_, trials_, node);
    const ops::GroupedQuerySpec& exported = *grouped_query_spec(&node);
    std::vector<Value*> parts = {token_rows(g, node.input(kQueries), 1)};
    if (node.input(kKeys)) {
      for (const size_t input : {kKeys, kValues})
        parts.push_back(token_rows(g, node.input(input), 1));
    } else {
      const auto size = static_cast<int64_t>(spec.head_size);
      const int64_t keys = exported.key_heads * size;
      parts = split(g, parts[0], list_of(g, {exported.heads * size, keys, keys}), {2, 3, false});
    }
    for (size_t i = 0; node.input(kCosines) && i < 2; ++i) {
      Value* cosines = rows_at_positions(g, node.input(kCosines));
      const ops::RotarySpec rotary = {i == 0 ? exported.heads : exported.key_heads,
                                      2 * cosines->type.dimension(-1), exported.interleaved};
      parts[i] = g.add(named("RotaryEmbedding", rotary_op(rotary)),
                       {parts[i], cosines, rows_at_positions(g, node.input(kSines))});
    }
    set(&node.output(), attend(g, spec, parts));
  }

  void add_attention(Builder& g, const Node& node) {
    const auto [spec, exported, keys, values] = read_attention_layer(model_, trials_, node);
    const AxisOrder& order = exported.input_orders[0];
    const size_t rank = trials_.token().shape(node.input(0)).size();
    const size_t axis = order.empty() ? rank - 2 : static_cast<size_t>(order[rank - 2]);
    Shape shape = {1, static_cast<int64_t>(spec.heads), kUnknown,
                   static_cast<int64_t>(spec.head_size)};
    Value* queries = reshaped(g, reordered(g, token_rows(g, node.input(0), axis), order), shape);
    Value* result = attend(g, spec,
                           {merge_heads(g, queries), merge_heads(g, token_rows(g, keys, 2)),
                            merge_heads(g, token_rows(g, values, 2))});
    result = split_heads(g, result, shape[1]);
    if (trials_.token().shape(&node.output()).size() == 3) shape.erase(shape.begin());
    set_rows(g, &node.output(), reordered(g, reshaped(g, result, shape), exported.output_order));
  }

  void add_logits(Builder& g) {
    const Value* exported = model_.graph.end().input(model_.logits);
    // Logits of 16 bits are taken from before their rounding.
    const Value* wide = argument_of(exported, Function::cast);
    if (wide && wide->type.dtype == DType::f32) exported = wide;
    Value* logits = token_rows(g, exported, 1);
    const Shape& shape = trials_.token().shape(exported);
    require(shape.size() == 3 && shape[0] == 1 && shape[2] > 0 && is_float(logits->type.dtype),
            "the logits of one token are ", logits->type.dtype, " ", shape,
            ", but must be floats of [1, 1, vocabulary]");
    decoder_.vocabulary_size = static_cast<size_t>(shape[2]);
    decoder_.graph.add_output(cast(g, logits, DType::f32));
  }

  const ExportedDecoder& model_;
  const Trials& trials_;
  Decoder decoder_;
  DecoderInputs inputs_;
  std::vector<Counterpart> counterparts_;  // By the ids of the exported values.
  std::map<const Value*, Value*> position_rows_;
  size_t layers_left_ = 0;
};

}  // namespace

Decoder rebuild(const ExportedDecoder& model, const Trials& trials) {
  return Rebuilder(model, trials).run();
}

}  // namespace lowbit::passes
