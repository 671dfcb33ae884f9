#include "nodes/binary.h"

#include <array>

#include "nodes/checks.h"
#include "nodes/quantize.h"

namespace lowbit::nodes {
namespace {

using ops::BinaryFunction;

// The elements of a constant that, broadcast against `other`, varies along the last axis at
// most and does not enlarge it.
std::optional<std::vector<float>> per_channel(const Tensor* constant, const TensorType& other) {
  if (!constant || constant->size() == 0) return {};
  const size_t rank = constant->shape().size();
  if (rank > (other.shape ? other.shape->size() : 0)) return {};
  if (constant->size() != 1 &&
      (constant->size() != constant->shape().back() || constant->size() != other.dimension(-1))) {
    return {};
  }
  return ops::elements_as<float>(*constant);
}

class Binary final : public Op,
                     public AnyLayout,
                     public HasIntegerForm,
                     public AbsorbsClamp,
                     public MapsChannels,
                     public Adds {
 public:
  explicit Binary(BinaryFunction function) : function_(function) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_same_type(node.input(0), node.input(1), "the second input");
    const TensorType& a = node.input_type(0);
    return {{a.dtype, broadcast_known(a.shape, node.input_type(1).shape)}};
  }

  size_t layout_inputs(const Node& /*node*/) const override { return 2; }
  size_t encoded_inputs(const Node& /*node*/) const override { return 2; }

  bool adopt_integers(Graph& /*graph*/, Node& /*node*/) override {
    return function_ == BinaryFunction::add;
  }

  bool absorb_clamp(const Node& /*node*/, ops::Bounds bounds) override {
    bounds_ = compose(bounds_, bounds);
    return true;
  }

  std::optional<ops::Bounds> sum_bounds() const override {
    return function_ == BinaryFunction::add ? std::optional(bounds_) : std::nullopt;
  }

  // Division is left out: a product with the reciprocal rounds differently.
  std::optional<ChannelMap> channel_map(const Node& node) const override {
    if (function_ == BinaryFunction::divide || !is_unbounded(bounds_) ||
        !is_f32_or_f16(node.output().type.dtype)) {
      return {};
    }
    const size_t x = node.constant(1) ? 0 : 1;
    const auto values = per_channel(node.constant(1 - x), node.input_type(x));
    if (!values) return {};
    // Adding -0 changes nothing, not even the sign of a zero.
    if (function_ == BinaryFunction::multiply) {
      return ChannelMap{x, *values, std::vector(values->size(), -0.0F)};
    }
    const bool subtracts = function_ == BinaryFunction::subtract;
    ChannelMap map{x, std::vector(values->size(), subtracts && x == 1 ? -1.0F : 1.0F), *values};
    for (float& shift : map.shift) shift = subtracts && x == 0 ? -shift : shift;
    return map;
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    constexpr uint32_t kEitherInput = 0b11;
    if (node.output_encoding) {
      return binder_of(prepare_add({node.reads(0), node.reads(1), node.writes(), bounds_}),
                       kEitherInput);
    }
    return binder_of(ops::prepare_binary({function_, node.writes().type, bounds_}), kEitherInput);
  }

 private:
  BinaryFunction function_;
  ops::Bounds bounds_;
};

void import_binary(Import& import, BinaryFunction function) {
  import.set_output(0, apply(import, function, import.input(0), import.input(1)));
}

}  // namespace

Value* apply(Import& import, BinaryFunction function, Value* a, Value* b) {
  constexpr std::array kLabels = {"Add", "Sub", "Mul", "Div"};
  return import.add({kLabels[static_cast<size_t>(function)], std::make_unique<Binary>(function)},
                    {a, b});
}

std::unique_ptr<ops::Prepared> prepare_add(const ops::QuantizedAddSpec& spec) {
  if (is_8_bit(spec.output.type)) return ops::prepare_quantized_add(spec);
  return ops::prepare_binary({BinaryFunction::add, spec.output.type, spec.bounds});
}

void import_add(Import& import) { import_binary(import, BinaryFunction::add); }
void import_sub(Import& import) { import_binary(import, BinaryFunction::subtract); }
void import_mul(Import& import) { import_binary(import, BinaryFunction::multiply); }
void import_div(Import& import) { import_binary(import, BinaryFunction::divide); }

void import_qlinear_add(Import& import) {
  Value* a = dequantized_input(import, 0);
  Value* b = dequantized_input(import, 3);
  quantize_output(import, apply(import, BinaryFunction::add, a, b), 6);
}

}  // namespace lowbit::nodes
