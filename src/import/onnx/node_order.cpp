#include "import/onnx/node_order.h"

namespace lowbit::onnx {

graph::Origin origin_of(const NodeProto& node) {
  const bool is_named = !node.name.empty() || node.outputs.empty();
  return {std::string(is_named ? node.name : node.outputs[0]), std::string(node.op)};
}

std::vector<const NodeProto*> sorted_nodes(const std::vector<NodeProto>& nodes) {
  NameMap<size_t> producers(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : nodes[i].outputs) {
      if (!name.empty()) producers.insert(name, i);
    }
  }

  enum class State : uint8_t { unseen, open, placed };
  struct Visit {
    size_t node;
    size_t next_input = 0;
  };
  std::vector<State> states(nodes.size(), State::unseen);
  std::vector<Visit> stack;
  const auto open = [&](size_t node) {
    if (states[node] == State::open) {
      fail_at(origin_of(nodes[node]), Error(ErrorCode::invalid_model, "it is part of a cycle"));
    }
    if (states[node] == State::placed) return;
    states[node] = State::open;
    stack.push_back({node});
  };

  std::vector<const NodeProto*> sorted;
  for (size_t first = 0; first < nodes.size(); ++first) {
    for (open(first); !stack.empty();) {
      Visit& visit = stack.back();
      const NodeProto& node = nodes[visit.node];
      if (visit.next_input < node.reads.size()) {
        if (const size_t* producer = producers.find(node.reads[visit.next_input++]))
          open(*producer);
      } else {
        states[visit.node] = State::placed;
        sorted.push_back(&node);
        stack.pop_back();
      }
    }
  }
  return sorted;
}

}  // namespace lowbit::onnx
