#include "nodes/attention/grouped_query_attention.h"

#include "nodes/shaping.h"
#include "ops/attention/cache_rows.h"

namespace lowbit::nodes {
namespace {

class GroupedQueryAttention final : public Op {
  using enum ops::GroupedQueryInput::Index;

 public:
  explicit GroupedQueryAttention(const ops::GroupedQuerySpec& spec) : spec_(spec) {
    require(spec.heads > 0 && spec.key_heads > 0 && spec.heads % spec.key_heads == 0, "the ",
            spec.heads, " heads of the queries cannot share ", spec.key_heads, " of the keys");
    require(spec.window < 0 || (spec.window > 0 && spec.is_causal), "a window of ", spec.window,
            " keys must be positive, and needs causal attention");
    require(!spec.evicts || (spec.window > 0 && spec.extra == ops::AttentionResult::values),
            "a cache that evicts tokens needs a window, and cannot give the scores");
  }

  const ops::GroupedQuerySpec& spec() const { return spec_; }

  std::vector<TensorType> infer(const Node& node) const override {
    check_inputs(node);
    const TensorType& queries = node.input_type(kQueries);
    const int64_t batch = queries.dimension(0);
    const int64_t tokens = queries.dimension(1);
    const int64_t heads =
        checked_add(spec_.heads, node.input(kKeys) ? 0 : checked_mul(spec_.key_heads, 2));
    const bool is_known = queries.dimension(2) != kUnknown;
    const int64_t size = queries.dimension(2) / heads;
    const TensorType present = {
        spec_.cache, Shape{batch, spec_.key_heads, kUnknown,
                           is_known ? ops::CacheRows::stored_size(spec_.cache, size) : kUnknown}};
    std::vector<TensorType> types = {
        {DType::f32, Shape{batch, tokens, is_known ? spec_.heads * size : kUnknown}},
        present,
        present};
    if (spec_.extra != ops::AttentionResult::values) {
      types.push_back({DType::f32, Shape{batch, spec_.heads, tokens, kUnknown}});
    }
    return types;
  }

  Need need(const Node& /*node*/, size_t input) const override {
    return input == kTotal ? Need::value : Need::data;
  }

  Binder prepare(const Node& node, const Values& values) const override {
    ops::GroupedQueryOperands operands;
    for (size_t i = 0; i < node.input_count(); ++i) operands[i] = i != kTotal && node.input(i);
    return
        [spec = spec_, operands, total = integer_of(*values[kTotal], "the total sequence length")](
            std::span<const Shape> shapes) {
          auto [step, further_shapes] = ops::grouped_query_step(spec, operands, total, shapes);
          return Binding{std::move(step), std::move(further_shapes)};
        };
  }

 private:
  void check_inputs(const Node& node) const {
    const auto check_pair = [&](size_t first, DType type, const char* role) {
      require(!node.input(first) == !node.input(first + 1), role, " must be given together");
      for (const size_t input : {first, first + 1}) check_type(node.input(input), {type}, role);
    };
    check_pair(kKeys, DType::f32, "the keys and values");
    check_pair(kPastKeys, spec_.cache, "the past keys and values");
    check_pair(kLastPlaces, DType::s32, "the sequence lengths");
    check_pair(kCosines, DType::f32, "the cosines and sines");
    check_pair(kKeyScales, DType::f32, "the scales of the keys and values");
    require(is_float(spec_.cache) == !node.input(kKeyScales), "a cache of ", spec_.cache,
            is_float(spec_.cache) ? " takes no scales" : " needs scales");
    check_type(node.input(kQueries), {DType::f32}, "the queries");
    check_type(node.input(kPositions), {DType::s64}, "the positions");
    check_type(node.input(kBias), {DType::f32}, "the bias");
    check_type(node.input(kSinks), {DType::f32}, "the sinks");
    check_type(node.input(kNewCounts), {DType::s32}, "the numbers of new tokens");
  }

  ops::GroupedQuerySpec spec_;
};

}  // namespace

NewOp grouped_query_attention_op(const ops::GroupedQuerySpec& spec) {
  return make_op<GroupedQueryAttention>(spec);
}

const ops::GroupedQuerySpec* grouped_query_spec(const Node* node) {
  const auto* layer = op_as<GroupedQueryAttention>(node);
  return layer ? &layer->spec() : nullptr;
}

}  // namespace lowbit::nodes
