// Decoding tensors and attributes.
#pragma once

#include <string_view>

#include "graph/attributes.h"
#include "onnx/source.h"

namespace lowbit::onnx {

std::string_view tensor_name(Bytes message);

/// Decodes a TensorProto in any of its encodings. The result may be a view of the source's bytes.
Tensor read_tensor(Bytes message, Source& source);

/// Decodes the value of an AttributeProto, unless it is a graph.
graph::Attribute read_attribute(Bytes message, Source& source);

}  // namespace lowbit::onnx
