#pragma once

#include "import/onnx/messages.h"

namespace lowbit::onnx {

/// Looks through the graph, its subgraphs and the functions that they call. Throws if the import
/// would recurse, nest too deeply or grow too large, or with a list of all unsupported operators.
/// If those are all in branches of an If, which may never run, it returns that message instead.
std::string survey(const ModelProto& model);

}  // namespace lowbit::onnx
