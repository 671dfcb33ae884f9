#pragma once

#include "import/onnx/messages.h"

namespace lowbit::onnx {

/// Looks through the graph, its subgraphs and the functions that they call. Throws with a list of
/// all unsupported operators, or if the import would recurse, nest too deeply or grow too large.
void survey(const ModelProto& model);

}  // namespace lowbit::onnx
