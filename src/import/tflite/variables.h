// Values that one run leaves to the next. Each becomes a further input of the graph, for its value
// before the run, and a further output, for its value after it.
#pragma once

#include "graph/builder.h"
#include "graph/model.h"
#include "import/tflite/survey.h"

namespace lowbit::tflite {

class Variables {
 public:
  Variables(graph::Graph& graph, AssignedVariables assigned)
      : graph_(graph), assigned_(std::move(assigned)) {}

  /// While it is set, what is assigned is a variable's value before the first run.
  bool is_initializing = false;

  /// `unset` is the value before the first run, unless the model initializes the variable.
  graph::Value* read(const std::string& name, const graph::TensorType& unset);
  void assign(const std::string& name, graph::Value* value);
  /// For the state of an operator, which no ASSIGN_VARIABLE announces.
  void expect_assignment(const std::string& name) { assigned_.names.insert(name); }

  /// Adds the outputs, and the first values to the model.
  void finish(graph::Model& model);

 private:
  struct Variable {
    std::optional<Tensor> initial;
    graph::Value* current = nullptr;
  };

  graph::Graph& graph_;
  AssignedVariables assigned_;
  std::map<std::string, Variable> variables_;
  std::vector<std::string> carried_;  // In the order of the graph's inputs.
};

}  // namespace lowbit::tflite
