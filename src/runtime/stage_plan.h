// One stage of a program, bound to shapes and with its memory planned.
#pragma once

#include <optional>
#include <vector>

#include "runtime/program.h"

namespace lowbit::runtime {

/// What one run knows of one value.
struct Slot {
  Shape shape;
  /// The value's tensor, if it lives outside the arena: a constant, a feed or `owned`.
  const Tensor* tensor = nullptr;
  std::optional<Tensor> owned;
  void* data = nullptr;
  /// Nothing but this run refers to `owned`, so the caller may have it.
  bool is_fresh = false;
  /// The caller's memory for it, in this run.
  const Tensor* destination = nullptr;
  /// While its stage is planned: the value whose memory it shares, or itself; and there, the index
  /// of the memory's record.
  size_t root = 0;
  size_t storage = 0;

  void refer_to(const Tensor& other) {
    tensor = &other;
    data = other.raw_data();
  }
  void own(Tensor other) { refer_to(owned.emplace(std::move(other))); }
};

/// A step, and the slots whose `data` it reads and writes.
struct Call {
  const graph::Node* node;
  ops::Step step;
  std::vector<size_t> inputs = {};
  std::vector<size_t> outputs = {};
};

struct Placement {
  size_t slot;
  size_t offset;
};

/// A value that outlives the stage, and so gets a tensor in each run.
struct Export {
  const graph::Value* value;
  /// If `allocates`, the slot through which steps write the new tensor. Otherwise the slot whose
  /// tensor it is a view of.
  size_t slot;
  bool allocates;
};

struct StagePlan {
  std::vector<graph::Binder> binders;  ///< Of the nodes that were prepared for this plan.
  std::vector<Call> calls;
  std::vector<Placement> placements;
  std::vector<Export> exports;
  size_t arena_size = 0;     ///< The steps' workspace is at its start.
  std::vector<Tensor> keys;  ///< Copies of the stage's keys.
};

/// Binds the stage's nodes, evaluates those that follow from shapes, and plans the memory of the
/// rest. `slots` must hold all that the stage reads from outside.
StagePlan plan_stage(const Program& program, size_t stage, std::vector<Slot>& slots, int threads);

}  // namespace lowbit::runtime
