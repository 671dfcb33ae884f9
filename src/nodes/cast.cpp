#include "nodes/cast.h"

#include "nodes/checks.h"

namespace lowbit::nodes {
namespace {

class Cast final : public Op, public AnyLayout {
 public:
  explicit Cast(DType type) : type_(type) {}

  std::vector<TensorType> infer(const Node& node) const override {
    return {{type_, node.input_type(0).shape}};
  }

  std::optional<AxisOrder> adopt_layout(const Node& /*node*/, const AxisOrder& order) override {
    return is_4_bit(type_) ? std::nullopt : std::optional(order);
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return binder_of(ops::prepare_cast(node.input_type(0).dtype, type_));
  }

 private:
  DType type_;
};

}  // namespace

Value* cast(Import& import, Value* value, DType type) {
  if (value->type.dtype == type) return value;
  return import.add({"Cast", std::make_unique<Cast>(type)}, {value});
}

void import_cast(Import& import) {
  // Both are for 8-bit floats alone.
  import.attributes.ignore("saturate");
  import.attributes.ignore("round_mode");
  const DType type = dtype_from_onnx(import.attributes.get<int64_t>("to"));
  import.set_output(0, cast(import, import.input(0), type));
}

}  // namespace lowbit::nodes
