// One segment of a program, bound to shapes and with its memory planned.
#pragma once

#include <forward_list>
#include <utility>
#include <vector>

#include "runtime/selection.h"
#include "runtime/slots.h"

namespace lowbit::runtime {

/// The function of one step. Its name and cost are not stored: a report gets them by calling
/// `binder` again.
struct Call {
  decltype(ops::Step::run) run;
  const Instruction* instruction = nullptr;
  const graph::Binder* binder = nullptr;
  uint32_t runner = 0;  ///< The call that holds its `run`: itself, or that of an equivalent node.
  uint32_t inputs = 0;  ///< How many slots it reads and writes the `data` of.
  uint32_t outputs = 0;
};

struct Placement {
  SlotId slot;
  size_t offset;
};

/// A value that outlives the segment, and so gets a tensor in each run.
struct Export {
  SlotId slot;
  DType dtype;
  /// If `allocates`, the slot through which steps write the new tensor. Otherwise the slot whose
  /// tensor it is a view of.
  SlotId source;
  bool allocates;
};

struct SegmentPlan {
  std::forward_list<graph::Binder> binders;  ///< Of the nodes that were prepared for this plan.
  std::vector<Call> calls;
  std::vector<SlotId> arguments;  ///< The inputs and then the outputs of each call.
  std::vector<Placement> placements;
  std::vector<Export> exports;
  size_t arena_size = 0;                        ///< The steps' workspace is at its start.
  std::vector<std::pair<SlotId, Tensor>> keys;  ///< Copies of the segment's keys.
  ShapeTable::Id first_shape = 0;  ///< The shapes from here on are this segment's or later ones'.
};

/// Binds the segment's selected nodes, evaluates those that follow from shapes, and plans the
/// memory of the rest. `slots` must hold all that the segment reads from outside. `plan` may be an
/// earlier one, whose memory is reused.
void plan_segment(const Program& program, const Selection& selection, const Segment& segment,
                  Slots& slots, int threads, SegmentPlan& plan);

}  // namespace lowbit::runtime
