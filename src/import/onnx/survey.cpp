#include "import/onnx/survey.h"

#include <algorithm>
#include <set>

#include "import/onnx/import.h"

namespace lowbit::onnx {
namespace {

// As much as a model could hold with its functions written out. A few that each call the next twice
// would otherwise take for ever.
constexpr size_t kMostFunctionBytes = size_t{1} << 31;

std::string full_name(const NodeProto& node) {
  return text(node.domain, node.domain.empty() ? "" : ".", node.op);
}

class Survey {
 public:
  explicit Survey(const ModelProto& model) : model_(model) {}

  void visit(const GraphProto& graph, int depth, bool is_in_branch) {
    check_nesting(depth);
    for (const NodeProto& node : graph.nodes) {
      check_node_count(++nodes_);
      for (const SubgraphProto& subgraph : node.subgraphs)
        visit(subgraph.graph, depth + 1, is_in_branch || node.op == "If");
      if (const FunctionProto* function = model_.function_for(node)) {
        require(std::find(calls_.begin(), calls_.end(), function) == calls_.end(), "the function ",
                full_name(node), " calls itself");
        function_bytes_ += function->size;
        if (function_bytes_ > kMostFunctionBytes) {
          fail(ErrorCode::limit_exceeded, "the model's functions expand to more than ",
               kMostFunctionBytes, " bytes");
        }
        calls_.push_back(function);
        visit(function->body, depth + 1, is_in_branch);
        calls_.pop_back();
      } else if (!find_operator(node.domain, node.op)) {
        missing_.insert(full_name(node));
        needs_missing_ |= !is_in_branch;
      }
    }
  }

  const std::set<std::string>& missing() const { return missing_; }
  bool needs_missing() const { return needs_missing_; }

 private:
  const ModelProto& model_;
  std::vector<const FunctionProto*> calls_;
  size_t nodes_ = 0;
  size_t function_bytes_ = 0;
  std::set<std::string> missing_;
  bool needs_missing_ = false;
};

}  // namespace

std::string survey(const ModelProto& model) {
  Survey found(model);
  found.visit(model.graph, 0, false);
  const std::set<std::string>& missing = found.missing();
  std::string list;
  for (const std::string& name : missing) list += text(list.empty() ? "" : ", ", name);
  list = text("unsupported operator", missing.size() > 1 ? "s: " : ": ", list);
  if (found.needs_missing()) fail(ErrorCode::unsupported, list);
  return list;
}

}  // namespace lowbit::onnx
