#include "import/named_operator.h"

#include "graph/model.h"
#include "import/onnx/import.h"
#include "import/onnx/scope.h"

namespace lowbit {
namespace {

// It stays as it is when lowbit learns newer opsets, so that programs keep their meaning.
constexpr int64_t kUsualOpset = 29;
constexpr size_t kMostOutputs = 16384;

struct ToAttribute {
  onnx::Attribute operator()(const auto& value) const { return value; }
  onnx::Attribute operator()(double value) const { return static_cast<float>(value); }
  onnx::Attribute operator()(const Tensor& value) const {
    require(!value.is_quantized() && !value.is_sequence() && !value.is_none(),
            "an attribute's tensor must be a plain one");
    return value.clone();
  }
  onnx::Attribute operator()(const ValueInfo& value) const { return graph::type_of(value); }
};

}  // namespace

std::vector<graph::Value*> add_named_operator(nodes::HalfValues& halves, NamedOperator named,
                                              uint32_t& random_nodes) {
  const auto& [outputs, domain, given_opset] = named.options;
  const onnx::Operator* known = onnx::find_operator(domain, named.origin.op);
  if (known == nullptr) {
    fail(ErrorCode::unsupported, "lowbit has no such operator", domain.empty() ? "" : " in ",
         domain);
  }
  const int64_t usual_opset = domain.empty() ? kUsualOpset : 1;
  const int64_t opset = given_opset != 0 ? given_opset : usual_opset;
  onnx::check_opset(domain, named.origin.op, opset);
  require(outputs >= 1 && outputs <= kMostOutputs, outputs,
          " outputs are asked for, but there must be 1 to ", kMostOutputs);

  onnx::Import import(halves, std::move(named.origin), opset, std::move(named.inputs),
                      std::vector<bool>(outputs, true), known->inputs);
  import.random_nodes = &random_nodes;
  for (const auto& [name, value] : named.attributes) {
    import.attributes.add(name, std::visit(ToAttribute(), value));
  }
  known->import(import);
  return import.finish();
}

}  // namespace lowbit
