#include "graph/function.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::nodes {
namespace {

class Cast final : public Op, public AnyLayout, public Computes {
 public:
  Cast(DType type, MinifloatRounding rounding) : type_(type), rounding_(rounding) {}

  std::vector<TensorType> infer(const Node& node) const override {
    return {{type_, node.input_type(0).shape}};
  }

  Function function(const Node& /*node*/) const override { return Function::cast; }

  std::optional<AxisOrder> adopt_layout(const Node& /*node*/, const AxisOrder& order) override {
    return is_sub_byte(type_) ? std::nullopt : std::optional(order);
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return binder_of(
        ops::prepare_cast(node.input_type(0).dtype, type_, kernels::active(), rounding_));
  }

 private:
  DType type_;
  MinifloatRounding rounding_;
};

class BitCast final : public Op {
 public:
  explicit BitCast(DType type) : type_(type) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& input = node.input_type(0);
    require(bit_width(input.dtype) == bit_width(type_), "the elements of ", input.dtype, " and ",
            type_, " differ in size");
    return {{type_, input.shape}};
  }

  // A cast between equal types copies bytes; a boolean must come out as 0 or 1.
  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return binder_of(ops::prepare_cast(type_ == DType::boolean ? DType::u8 : type_, type_));
  }

 private:
  DType type_;
};

}  // namespace

NewOp cast_op(DType type, MinifloatRounding rounding) {
  return {"Cast", std::make_unique<Cast>(type, rounding)};
}

Value* cast(Builder& g, Value* value, DType type) {
  if (value->type.dtype == type) return value;
  return g.add(cast_op(type), {value});
}

NewOp bit_cast_op(DType type) { return make_op<BitCast>(type); }

}  // namespace lowbit::nodes
