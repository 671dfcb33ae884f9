#include "graph/precision.h"

#include "graph/control_flow.h"
#include "tensor/dtype.h"

namespace lowbit::graph {

// The type of the node's first input, or of its output if that
// input holds indices.
std::string precision_of(const Node& node) {
  const auto* inside = node.trait<QuantizesInside>();
  if (inside && inside->multiplies_integers()) return "int8";
  const bool reads = node.input(0) && !node.trait<ControlFlow>();
  const DType output = node.output().type.dtype;
  DType type = reads ? node.input_type(0).dtype : output;
  if ((type == DType::s64 || type == DType::s32) && is_float(output)) type = output;
  if (type == DType::f32) type = node.origin.half_type.value_or(type);
  return std::string(is_8_bit(type) ? "int8" : name_of(type));
}

}  // namespace lowbit::graph
