// Decoding tensors and attributes.
#pragma once

#include <optional>
#include <string_view>

#include "import/onnx/attributes.h"
#include "import/onnx/source.h"

namespace lowbit::onnx {

std::string_view tensor_name(Bytes message);

/// The bytes of an external data file that a tensor takes.
struct ExternalRange {
  std::string_view location;
  uint64_t offset = 0;
  uint64_t size = 0;  ///< 0 if the tensor's type or shape is one that cannot be loaded.
};

/// Absent unless the TensorProto has external data.
std::optional<ExternalRange> external_range(Bytes message);

/// Decodes a TensorProto in any of its encodings, into memory of its own.
Tensor read_tensor(Bytes message, Source& source);

/// The same two for a SparseTensorProto, whose other elements are zeros.
std::string_view sparse_tensor_name(Bytes message);
Tensor read_sparse_tensor(Bytes message, Source& source);

/// Decodes the value of an AttributeProto, unless it is a graph.
Attribute read_attribute(Bytes message, Source& source);

}  // namespace lowbit::onnx
