#pragma once

#include <vector>

#include "graph/graph.h"
#include "import/onnx/messages.h"

namespace lowbit::onnx {

/// A node without a name goes by its first output's.
graph::Origin origin_of(const NodeProto& node);

/// The nodes with each after those that it reads from; in their own order if that is so already.
/// ONNX asks for sorted nodes, but graph editing tools do not all comply. Throws on a cycle.
std::vector<const NodeProto*> sorted_nodes(const std::vector<NodeProto>& nodes);

}  // namespace lowbit::onnx
