// One stage of a program, bound to shapes and with its memory planned.
#pragma once

#include <forward_list>
#include <vector>

#include "runtime/slots.h"

namespace lowbit::runtime {

/// A step, without what describes it: `binder` gives that again when a report asks.
struct Call {
  decltype(ops::Step::run) run;
  const Instruction* instruction = nullptr;
  const graph::Binder* binder = nullptr;
  uint32_t runner = 0;  ///< The call that holds its `run`: itself, or that of a twin.
  uint32_t inputs = 0;  ///< How many slots it reads and writes the `data` of.
  uint32_t outputs = 0;
};

struct Placement {
  SlotId slot;
  size_t offset;
};

/// A value that outlives the stage, and so gets a tensor in each run.
struct Export {
  SlotId slot;
  DType dtype;
  /// If `allocates`, the slot through which steps write the new tensor. Otherwise the slot whose
  /// tensor it is a view of.
  SlotId source;
  bool allocates;
};

struct StagePlan {
  std::forward_list<graph::Binder> binders;  ///< Of the nodes that were prepared for this plan.
  std::vector<Call> calls;
  std::vector<SlotId> arguments;  ///< The inputs and then the outputs of each call.
  std::vector<Placement> placements;
  std::vector<Export> exports;
  size_t arena_size = 0;           ///< The steps' workspace is at its start.
  std::vector<Tensor> keys;        ///< Copies of the stage's keys.
  ShapeTable::Id first_shape = 0;  ///< The shapes from here on are this stage's or later ones'.
};

/// Binds the stage's nodes, evaluates those that follow from shapes, and plans the memory of the
/// rest. `slots` must hold all that the stage reads from outside. `plan` may be an earlier one,
/// whose memory is reused.
void plan_stage(const Program& program, const Stage& stage, Slots& slots, int threads,
                StagePlan& plan);

}  // namespace lowbit::runtime
