// A graph with its nodes prepared and scheduled. It is immutable, and shared by all runs.
//
// Nodes are bound to shapes a stage at a time. Most models are one stage. A new one begins where a
// node needs, to prepare, the value of something that the stage so far computes from input data.
// A control-flow node is a stage by itself, since only running it tells its outputs' shapes.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "graph/control_flow.h"

namespace lowbit::runtime {

enum class When : uint8_t {
  reshape,  ///< Its results follow from shapes and constants alone.
  run,
  never,  ///< Only the shapes of its results are needed.
};

struct Operand {
  const graph::Value* value;
  bool is_read;  ///< False if only its shape is needed.
};

class Program;

struct Instruction {
  const graph::Node* node;
  std::vector<Operand> operands = {};
  std::vector<size_t> value_inputs = {};  ///< The inputs that it needs to prepare.
  graph::Binder binder = {};              ///< Empty unless those are all constants.
  When when = When::run;
  const graph::ControlFlow* control = nullptr;
  std::vector<std::unique_ptr<Program>> bodies = {};  ///< Of `control`.
};

struct Stage {
  size_t begin = 0;  ///< Its instructions.
  size_t end = 0;
  bool is_control = false;  ///< The last stage never is.
  /// Run-time values that its nodes prepare from. It is bound anew when one of them changes.
  std::vector<const graph::Value*> keys = {};
  /// Results of stages up to this one that nothing after it reads.
  std::vector<const graph::Value*> expiring = {};
};

/// How a value is used.
struct Usage {
  static constexpr size_t kNoStage = ~size_t{0};

  size_t stage = kNoStage;  ///< The stage that computes it in each run, if any does.
  size_t last_read = 0;     ///< The last instruction that needs its elements.
  bool escapes = false;     ///< It is needed after its stage, and so cannot live in the arena.
};

class Program {
 public:
  /// Packs the weights, and frees the originals. Keeps no view of the model's bytes.
  explicit Program(graph::Graph graph);

  const graph::Graph& graph() const { return graph_; }
  const std::vector<Instruction>& instructions() const { return instructions_; }
  const std::vector<Stage>& stages() const { return stages_; }
  const Usage& usage(const graph::Value& value) const { return usages_[value.id]; }

 private:
  void add_instruction(graph::Node& node);
  void own_constants();
  void schedule();
  void schedule_control(size_t index, std::vector<bool>& is_data);
  void trace_reads();

  graph::Graph graph_;
  std::vector<Instruction> instructions_;
  std::vector<Stage> stages_;
  std::vector<Usage> usages_;
};

}  // namespace lowbit::runtime
