// Plans a segment in one sweep over its instructions. Each is bound to its operands' shapes, and
// each result is given storage: its operand's, if it is a view or can be computed in place, and
// otherwise a new buffer. The first slot in a buffer is the "root" of all that share it. When every
// buffer's lifetime is known, the buffers are placed in the arena.
#include "runtime/segment_plan.h"

#include <algorithm>
#include <optional>

#include "runtime/arena_layout.h"
#include "tensor/dtype.h"

namespace lowbit::runtime {
namespace {

using graph::Binder;
using graph::Binding;

// Memory that a step of this segment writes. Views and in-place results share it.
struct Storage {
  SlotId root;
  std::optional<SlotId> exported = {};  // The first value in it that escapes the segment.
};

// What an equivalent node needs to know of a binding.
struct Outcome {
  bool is_view = false;
  uint32_t overwritable = 0;
  bool checks_indices = false;
  std::optional<uint32_t> call = {};  // Absent if nothing runs.
};

class Planner {
 public:
  Planner(const Program& program, const Selection& selection, Slots& slots, int threads,
          SegmentPlan& plan)
      : program_(program), selection_(selection), slots_(slots), threads_(threads), plan_(plan) {}

  void run(const Segment& segment) && {
    plan_.binders.clear();
    plan_.arguments.clear();
    plan_.placements.clear();
    plan_.exports.clear();
    plan_.keys.clear();
    storages_.reserve(segment.end - segment.begin);
    lifetimes_.reserve(segment.end - segment.begin);
    outcomes_.resize(segment.end - segment.begin);
    begin_ = segment.begin;
    for (index_ = segment.begin; index_ < segment.end; ++index_) {
      if (when(index_) == When::skipped) continue;
      const Instruction& instruction = program_.instructions()[index_];
      at_node(instruction.node->origin, [&] { add(instruction); });
    }
    plan_.calls.resize(calls_);
    place_storages();
    for (const SlotId key : segment.keys) {
      if (selection_.reads(key)) plan_.keys.emplace_back(key, slots_[key].tensor->clone());
    }
  }

 private:
  When when(size_t instruction) const { return selection_.when(program_, instruction); }

  void add(const Instruction& instruction) {
    if (reuse_binding(instruction)) return;
    // Free the previous plan's step just before making the new one, which can then reuse its
    // memory.
    if (calls_ < plan_.calls.size()) plan_.calls[calls_].run = nullptr;
    const Binder& binder = instruction.binder ? instruction.binder : prepare(instruction);
    Binding binding = binder(slots_.shapes_of(instruction.operands));
    for (size_t i = 0; i < instruction.results.size(); ++i) {
      slots_[instruction.results[i].slot].shape = slots_.shapes().find_or_add(binding.shape(i));
    }
    if (when(index_) == When::never) return;
    if (when(index_) == When::reshape) return evaluate(instruction, binding);
    Outcome& outcome = outcomes_[index_ - begin_] = {binding.is_view, binding.overwritable,
                                                     binding.step.checks_indices};
    if (!assign_memory(instruction, outcome)) return;
    workspace_ = std::max(workspace_, binding.step.workspace.size(threads_));
    outcome.call = static_cast<uint32_t>(calls_);
    add_call(instruction, binder, *outcome.call).run = std::move(binding.step.run);
  }

  // Reuses the binding of an equivalent node, if their operands' shapes agree. Returns false if
  // not.
  bool reuse_binding(const Instruction& instruction) {
    if (!instruction.equivalent || *instruction.equivalent < begin_) return false;
    const Instruction& equivalent = program_.instructions()[*instruction.equivalent];
    const auto shape_of = [&](const Operand& operand) { return slots_[operand.slot].shape; };
    if (when(index_) != When::run || when(*instruction.equivalent) != When::run ||
        !std::ranges::equal(instruction.operands, equivalent.operands, {}, shape_of, shape_of)) {
      return false;
    }
    for (size_t i = 0; i < instruction.results.size(); ++i) {
      slots_[instruction.results[i].slot].shape = slots_[equivalent.results[i].slot].shape;
    }
    const Outcome& outcome = outcomes_[*instruction.equivalent - begin_];
    if (assign_memory(instruction, outcome))
      add_call(instruction, equivalent.binder, *outcome.call);
    return true;
  }

  const Binder& prepare(const Instruction& instruction) {
    const graph::Node& node = *instruction.node;
    graph::Values values{std::vector<const Tensor*>(node.input_count())};
    for (const size_t input : instruction.value_inputs) {
      values.tensors[input] = slots_[program_.slot_of(*node.input(input))].tensor;
    }
    return plan_.binders.emplace_front(node.op->prepare(node, values));
  }

  void evaluate(const Instruction& instruction, const Binding& binding) {
    std::vector<const Tensor*> operands;
    operands.reserve(instruction.operands.size());
    for (const Operand& operand : instruction.operands) {
      operands.push_back(operand.is_read ? slots_[operand.slot].tensor : nullptr);
    }
    for (const Result& result : instruction.results) slots_[result.slot].owned.reset();
    std::vector<Tensor> results = graph::evaluate(*instruction.node, binding, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      slots_[instruction.results[i].slot].own(std::move(results[i]));
    }
  }

  // Returns whether there is anything to run, and if so has listed its arguments.
  bool assign_memory(const Instruction& instruction, const Outcome& outcome) {
    if (outcome.is_view) {
      share(instruction.results[0], root_of(instruction.operands[0]));
      return false;
    }
    const size_t first_argument = plan_.arguments.size();
    for (const Operand& operand : instruction.operands) {
      plan_.arguments.push_back(operand.is_read ? root_of(operand) : operand.slot);
    }
    bool must_run = outcome.checks_indices;
    std::optional<SlotId> reused = overwritten_root(instruction, outcome.overwritable);
    for (const Result& result : instruction.results) {
      plan_.arguments.push_back(reused ? *reused : add_storage(result));
      reused.reset();
      share(result, plan_.arguments.back());
      must_run = must_run || elements(result) > 0;
    }
    if (!must_run) plan_.arguments.resize(first_argument);
    return must_run;
  }

  Call& add_call(const Instruction& instruction, const Binder& binder, uint32_t runner) {
    if (calls_ == plan_.calls.size()) plan_.calls.emplace_back();
    return plan_.calls[calls_++] = {{},
                                    &instruction,
                                    &binder,
                                    runner,
                                    static_cast<uint32_t>(instruction.operands.size()),
                                    static_cast<uint32_t>(instruction.results.size())};
  }

  // The memory of an operand that dies here, if the step may write its first output there.
  std::optional<SlotId> overwritten_root(const Instruction& instruction, uint32_t overwritable) {
    const std::span<const Operand> operands = instruction.operands;
    const Result& output = instruction.results[0];
    const auto allows = [&](size_t i) { return i < 32 && (overwritable >> i & 1) != 0; };
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!allows(i) || operands[i].dtype != output.dtype) continue;
      const SlotId root = root_of(operands[i]);
      const std::optional<size_t> storage = storage_of(root);
      bool is_free = storage && !storages_[*storage].exported &&
                     lifetimes_[*storage].last == index_ &&
                     lifetimes_[*storage].size == byte_size(output);
      for (size_t other = 0; is_free && other < operands.size(); ++other) {
        is_free = allows(other) || !operands[other].is_read || root_of(operands[other]) != root;
      }
      if (is_free) return root;
    }
    return {};
  }

  SlotId add_storage(const Result& result) {
    slots_[result.slot].storage = static_cast<uint32_t>(storages_.size());
    storages_.push_back({result.slot});
    lifetimes_.push_back({byte_size(result), index_, index_});
    return result.slot;
  }

  // Puts `result` in the memory of `root`, which must then last as long as `result` does.
  void share(const Result& result, SlotId root) {
    slots_[result.slot].root = root;
    const std::optional<size_t> storage = storage_of(root);
    if (storage)
      lifetimes_[*storage].last = std::max<size_t>(lifetimes_[*storage].last, result.last_read);
    if (!result.escapes) return;
    const std::optional<SlotId> exported = storage ? storages_[*storage].exported : root;
    plan_.exports.push_back({result.slot, result.dtype, exported.value_or(root), !exported});
    if (exported) return;
    storages_[*storage].exported = result.slot;
    lifetimes_[*storage].size = 0;  // It takes no room in the arena.
  }

  void place_storages() {
    const ArenaLayout layout = lay_out_arena(lifetimes_);
    plan_.arena_size = checked_add(workspace_, layout.size);
    for (size_t i = 0; i < storages_.size(); ++i) {
      if (storages_[i].exported) continue;
      plan_.placements.push_back({storages_[i].root, workspace_ + layout.offsets[i]});
    }
  }

  SlotId root_of(const Operand& operand) const {
    return operand.is_local ? slots_[operand.slot].root : operand.slot;
  }

  // Absent for memory from outside the segment.
  std::optional<size_t> storage_of(SlotId root) const {
    const size_t index = slots_[root].storage;
    if (index < storages_.size() && storages_[index].root == root) return index;
    return {};
  }

  int64_t elements(const Result& result) const {
    return slots_.shapes().elements(slots_[result.slot].shape);
  }
  size_t byte_size(const Result& result) const {
    return storage_size(result.dtype, elements(result));
  }

  const Program& program_;
  const Selection& selection_;
  Slots& slots_;
  int threads_;
  SegmentPlan& plan_;
  size_t begin_ = 0;               // Of the segment.
  size_t index_ = 0;               // Of the instruction in hand.
  size_t calls_ = 0;               // Those of `plan_` beyond these are the earlier plan's.
  std::vector<Outcome> outcomes_;  // Of its instructions.
  std::vector<Storage> storages_;
  std::vector<Lifetime> lifetimes_;  // Of the storages.
  size_t workspace_ = 0;
};

}  // namespace

void plan_segment(const Program& program, const Selection& selection, const Segment& segment,
                  Slots& slots, int threads, SegmentPlan& plan) {
  Planner(program, selection, slots, threads, plan).run(segment);
}

}  // namespace lowbit::runtime
