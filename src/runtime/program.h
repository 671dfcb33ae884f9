// A graph with its nodes prepared and scheduled. It is immutable, and shared by all runs.
//
// Nodes are bound to shapes a segment at a time. Most models are one segment. A new one begins
// where a node needs, to prepare, the value of something that the segment so far computes from
// input data. A control-flow node is a segment by itself, since only running it tells its outputs'
// shapes.
//
// A run leaves nothing of the graph in the cache, so binding would spend its time waiting for it.
// All that binding reads is therefore copied into a few arrays, in the order of its use.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/control_flow.h"
#include "graph/equivalence.h"

namespace lowbit::runtime {

/// Numbers the values that are left in the graph.
using SlotId = uint32_t;

enum class When : uint8_t {
  reshape,  ///< Its results follow from shapes and constants alone.
  run,
  never,    ///< Only the shapes of its results are needed.
  skipped,  ///< Nothing of it is needed, for the outputs that a run asks for.
};

struct Operand {
  SlotId slot;
  DType dtype;
  bool is_read;           ///< False if only its shape is needed.
  bool is_local = false;  ///< Its reader's segment computes it in each run.
};

struct Result {
  SlotId slot;
  DType dtype;
  bool escapes = false;    ///< It is needed after its segment, and so cannot live in the arena.
  uint32_t last_read = 0;  ///< The last instruction that needs its elements.
};

class Program;

struct Instruction {
  const graph::Node* node;
  graph::Binder binder = {};  ///< Empty unless all that it needs to prepare is constant.
  std::span<Operand> operands = {};
  std::span<Result> results = {};
  When when = When::run;
  /// An earlier instruction whose binding also serves this one, if their operands' shapes agree.
  std::optional<uint32_t> equivalent = {};
  std::vector<size_t> value_inputs = {};  ///< The inputs that it needs to prepare.
};

struct Segment {
  size_t begin = 0;  ///< Its instructions.
  size_t end = 0;
  /// Set if it is one control-flow node. The last segment never is.
  const graph::ControlFlow* control = nullptr;
  std::vector<std::unique_ptr<Program>> bodies;
  /// Run-time values that its nodes prepare from. It is bound anew when one of them changes.
  std::vector<SlotId> keys = {};
  /// Results of segments up to this one that nothing after it reads.
  std::vector<SlotId> expiring = {};
};

class Program {
 public:
  /// Packs the weights, and frees the originals. Keeps no view of the model's bytes.
  explicit Program(graph::Graph graph);

  const std::vector<Instruction>& instructions() const { return instructions_; }
  const std::vector<Segment>& segments() const { return segments_; }

  /// By slot. The graph's inputs come first.
  const std::vector<graph::Value*>& values() const { return values_; }
  SlotId slot_of(const graph::Value& value) const { return slots_[value.id]; }
  size_t input_count() const { return graph_.inputs().size(); }
  const std::vector<SlotId>& outputs() const { return outputs_; }

 private:
  /// A node whose weights are constants, and are not packed yet.
  struct Unpacked {
    graph::Node* node;
    Instruction* instruction;
    uintptr_t weights;  ///< The address of the largest, which equal constants share.
  };
  struct Unfinished {};

  /// Lists the instructions, and those of all bodies.
  Program(graph::Graph graph, Unfinished);
  void list_unpacked(std::vector<Unpacked>& all) const;
  void pack_shared_weights();
  void finish();

  SlotId add_slot(graph::Value& value);
  void add_instruction(graph::Node& node, graph::EquivalenceFinder& equivalents);
  /// Gives, by slot, the segment that computes it in each run.
  std::vector<size_t> schedule();
  void trace_reads(const std::vector<size_t>& segment_of);
  template <typename Visit>
  void for_each_read(const Instruction& instruction, const Visit& visit) const;

  graph::Graph graph_;
  std::vector<graph::Value*> values_;
  std::vector<SlotId> slots_;
  std::vector<SlotId> outputs_;
  std::vector<Operand> operands_;
  std::vector<Result> results_;
  std::vector<Instruction> instructions_;
  std::vector<Segment> segments_;
  // Only until it is finished.
  std::vector<Unpacked> unpacked_;
  std::map<size_t, Segment> controls_;  // By instruction.
};

}  // namespace lowbit::runtime
