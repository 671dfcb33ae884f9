#include "import/tflite/survey.h"

#include "import/tflite/operators/operators.h"

namespace lowbit::tflite {
namespace {

class Survey {
 public:
  explicit Survey(File& file) : file_(file) {}

  AssignedVariables run(int64_t entry) {
    reach(entry, false);
    while (!waiting_.empty()) {
      const auto [index, initializes] = waiting_.back();
      waiting_.pop_back();
      visit(file_.subgraph(index), initializes);
    }
    std::string list;
    for (const std::string& lack : lacks_) list += (list.empty() ? "" : ", ") + lack;
    if (!list.empty()) fail(ErrorCode::unsupported, "the model needs what lowbit lacks: ", list);
    return std::move(assigned_);
  }

 private:
  using Visit = std::pair<int64_t, bool>;

  void reach(int64_t subgraph, bool initializes) {
    if (seen_.emplace(subgraph, initializes).second) waiting_.emplace_back(subgraph, initializes);
  }

  void note_types(const Subgraph& subgraph, const Ints& tensors) {
    for (const int64_t index : tensors) {
      if (index < 0 || subgraph.tensor(index).kind != Kind::unsupported) continue;
      lacks_.insert(subgraph.tensor(index).lack);
    }
  }

  void visit(const Subgraph& subgraph, bool initializes) {
    note_types(subgraph, subgraph.inputs);
    note_types(subgraph, subgraph.outputs);
    std::map<int64_t, std::string> handles;
    for (const OperatorInfo& info : subgraph.operators) {
      note_types(subgraph, info.inputs);
      note_types(subgraph, info.outputs);
      const Operator* known = find_operator(info);
      if (known == nullptr) {
        lacks_.insert(info.is_custom ? text("the custom operator \"", info.name, "\"") : info.name);
        continue;
      }
      for (const int field : known->subgraph_fields) {
        reach(info.options.integer(field), initializes || info.name == "CALL_ONCE");
      }
      if (info.name == "VAR_HANDLE" && !info.outputs.empty()) {
        handles[info.outputs[0]] = variable_name(info);
      }
      if (info.name != "ASSIGN_VARIABLE" || initializes || info.inputs.empty()) continue;
      const auto handle = handles.find(info.inputs[0]);
      assigned_.may_be_any |= handle == handles.end();
      if (handle != handles.end()) assigned_.names.insert(handle->second);
    }
  }

  File& file_;
  std::set<Visit> seen_;
  std::vector<Visit> waiting_;
  std::set<std::string> lacks_;
  AssignedVariables assigned_;
};

}  // namespace

AssignedVariables survey(File& file, int64_t entry_subgraph) {
  return Survey(file).run(entry_subgraph);
}

std::string variable_name(const OperatorInfo& handle) {
  enum { kContainer, kSharedName };
  return handle.options.string(kContainer) + "/" + handle.options.string(kSharedName);
}

}  // namespace lowbit::tflite
