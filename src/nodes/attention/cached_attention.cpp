#include "nodes/attention/cached_attention.h"

namespace lowbit::nodes {
namespace {

class CachedAttention final : public Op {
 public:
  explicit CachedAttention(const ops::CachedAttentionSpec& spec) : spec_(spec) {}

  std::vector<TensorType> infer(const Node& node) const override {
    constexpr const char* kRoles[] = {"the queries", "the keys", "the values"};
    for (size_t i = 0; i < 3; ++i) {
      check_type(node.input(i), {DType::f32}, kRoles[i]);
      const size_t heads = i == 0 ? spec_.heads : spec_.key_heads;
      const int64_t width = node.input_type(i).dimension(-1);
      require(
          width == kUnknown || static_cast<size_t>(width) == checked_mul(heads, spec_.head_size),
          kRoles[i], " have ", width, " channels, but need ", heads, " heads of ", spec_.head_size);
    }
    return {{DType::f32, Shape{1, kUnknown, static_cast<int64_t>(spec_.heads * spec_.head_size)}}};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      return Binding{ops::cached_attention_step(spec_, shapes)};
    };
  }

 private:
  ops::CachedAttentionSpec spec_;
};

class RotaryAngles final : public Op {
 public:
  explicit RotaryAngles(ops::RotaryFrequencies frequencies)
      : frequencies_(std::move(frequencies)) {}

  std::vector<TensorType> infer(const Node& /*node*/) const override {
    const TensorType angles = {DType::f32, Shape{1, kUnknown, std::ssize(frequencies_.usual)}};
    return {angles, angles};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      Binding binding = {ops::rotary_angles_step(frequencies_, shapes)};
      binding.further_shapes = {binding.step.output_shape};
      return binding;
    };
  }

 private:
  ops::RotaryFrequencies frequencies_;
};

}  // namespace

NewOp cached_attention_op(Decoder& decoder, ops::CachedAttentionSpec spec) {
  ops::check_spec(spec);
  spec.layer = decoder.layers.size();
  decoder.layers.push_back({spec.key_heads, spec.head_size});
  return named("CachedAttention", make_op<CachedAttention>(spec));
}

NewOp rotary_angles_op(ops::RotaryFrequencies frequencies) {
  return named("RotaryAngles", make_op<RotaryAngles>(std::move(frequencies)));
}

}  // namespace lowbit::nodes
