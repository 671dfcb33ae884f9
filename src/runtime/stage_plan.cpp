#include "runtime/stage_plan.h"

#include <algorithm>

#include "runtime/arena_layout.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::runtime {
namespace {

using graph::Binding;
using graph::Node;
using graph::Value;

// Memory that a step of this stage writes. Views and in-place results share it.
struct Storage {
  size_t root;
  Lifetime lifetime;
  const Value* exported = nullptr;  // The first value in it that escapes the stage.
};

class Planner {
 public:
  Planner(const Program& program, size_t stage, std::vector<Slot>& slots, int threads)
      : program_(program), stage_(stage), slots_(slots), threads_(threads) {}

  StagePlan run() && {
    const Stage& stage = program_.stages()[stage_];
    plan_.calls.reserve(stage.end - stage.begin);
    for (size_t index = stage.begin; index < stage.end; ++index) {
      at_node(program_.instructions()[index].node->origin, [&] { add(index); });
    }
    place_storages();
    for (const Value* key : stage.keys) plan_.keys.push_back(slots_[key->id].tensor->clone());
    return std::move(plan_);
  }

 private:
  void add(size_t index) {
    const Instruction& instruction = program_.instructions()[index];
    const Node& node = *instruction.node;
    for (size_t i = 0; i < node.input_count(); ++i) {
      if (const Tensor* constant = node.constant(i)) {
        slots_[node.input(i)->id].refer_to(*constant);
        slots_[node.input(i)->id].shape = constant->shape();
      }
    }
    Binding binding = bind(instruction);
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      slots_[node.output(i).id].shape = binding.shape(i);
    }
    if (instruction.when == When::never) return;
    if (instruction.when == When::reshape) return evaluate(instruction, binding);
    if (binding.is_view) return share(node.output(), root_of(*instruction.operands[0].value));
    add_call(index, std::move(binding));
  }

  Binding bind(const Instruction& instruction) {
    shapes_.resize(instruction.operands.size());
    for (size_t i = 0; i < shapes_.size(); ++i) {
      shapes_[i] = slots_[instruction.operands[i].value->id].shape;
    }
    if (instruction.binder) return instruction.binder(shapes_);
    const Node& node = *instruction.node;
    graph::Values values{std::vector<const Tensor*>(node.input_count())};
    for (const size_t input : instruction.value_inputs) {
      values.tensors[input] = slots_[node.input(input)->id].tensor;
    }
    return plan_.binders.emplace_back(node.op->prepare(node, values))(shapes_);
  }

  void evaluate(const Instruction& instruction, const Binding& binding) {
    std::vector<const Tensor*> operands;
    operands.reserve(instruction.operands.size());
    for (const auto [value, is_read] : instruction.operands) {
      operands.push_back(is_read ? slots_[value->id].tensor : nullptr);
    }
    std::vector<Tensor> results = graph::evaluate(*instruction.node, binding, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      slots_[instruction.node->output(i).id].own(std::move(results[i]));
    }
  }

  void add_call(size_t index, Binding binding) {
    const Instruction& instruction = program_.instructions()[index];
    Call call{instruction.node};
    for (const auto [value, is_read] : instruction.operands) {
      call.inputs.push_back(is_read ? root_of(*value) : value->id);
    }
    bool has_elements = false;
    for (const Value* output : instruction.node->outputs()) {
      const auto reused = call.outputs.empty() ? overwritten_root(index, binding) : std::nullopt;
      call.outputs.push_back(reused ? *reused : add_storage(*output, index));
      share(*output, call.outputs.back());
      has_elements = has_elements || byte_size(*output) > 0;
    }
    if (!has_elements) return;
    workspace_ = std::max(workspace_, binding.step.workspace.size(threads_));
    call.step = std::move(binding.step);
    plan_.calls.push_back(std::move(call));
  }

  // The memory of an operand that dies here, if the step may write its first output there.
  std::optional<size_t> overwritten_root(size_t index, const Binding& binding) {
    const std::vector<Operand>& operands = program_.instructions()[index].operands;
    const Value& output = program_.instructions()[index].node->output();
    const auto allows = [&](size_t i) { return i < 32 && (binding.overwritable >> i & 1) != 0; };
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!allows(i) || operands[i].value->type.dtype != output.type.dtype) continue;
      const size_t root = root_of(*operands[i].value);
      const Storage* storage = storage_of(root);
      bool is_free = storage && !storage->exported && storage->lifetime.last == index &&
                     storage->lifetime.size == byte_size(output);
      for (size_t other = 0; is_free && other < operands.size(); ++other) {
        is_free =
            allows(other) || !operands[other].is_read || root_of(*operands[other].value) != root;
      }
      if (is_free) return root;
    }
    return {};
  }

  size_t add_storage(const Value& value, size_t index) {
    slots_[value.id].storage = storages_.size();
    storages_.push_back({value.id, {byte_size(value), index, index}});
    return value.id;
  }

  // Puts `value` in the memory of `root`, which must then last as long as `value` does.
  void share(const Value& value, size_t root) {
    slots_[value.id].root = root;
    const Usage& usage = program_.usage(value);
    Storage* storage = storage_of(root);
    if (storage) storage->lifetime.last = std::max(storage->lifetime.last, usage.last_read);
    if (!usage.escapes) return;
    if (storage && !storage->exported) {
      storage->exported = &value;
      plan_.exports.push_back({&value, root, true});
    } else {
      plan_.exports.push_back({&value, storage ? storage->exported->id : root, false});
    }
  }

  void place_storages() {
    std::erase_if(storages_, [](const Storage& storage) { return storage.exported != nullptr; });
    std::vector<Lifetime> lifetimes;
    lifetimes.reserve(storages_.size());
    for (const Storage& storage : storages_) lifetimes.push_back(storage.lifetime);
    const ArenaLayout layout = lay_out_arena(lifetimes);
    plan_.arena_size = checked_add(workspace_, layout.size);
    for (size_t i = 0; i < storages_.size(); ++i) {
      plan_.placements.push_back({storages_[i].root, workspace_ + layout.offsets[i]});
    }
  }

  size_t root_of(const Value& value) const {
    return program_.usage(value).stage == stage_ ? slots_[value.id].root : value.id;
  }

  // Null for memory from outside the stage.
  Storage* storage_of(size_t root) {
    const size_t index = slots_[root].storage;
    return index < storages_.size() && storages_[index].root == root ? &storages_[index] : nullptr;
  }

  size_t byte_size(const Value& value) const {
    return storage_size(value.type.dtype, element_count(slots_[value.id].shape));
  }

  const Program& program_;
  size_t stage_;
  std::vector<Slot>& slots_;
  int threads_;
  StagePlan plan_;
  std::vector<Storage> storages_;
  std::vector<Shape> shapes_;
  size_t workspace_ = 0;
};

}  // namespace

StagePlan plan_stage(const Program& program, size_t stage, std::vector<Slot>& slots, int threads) {
  return Planner(program, stage, slots, threads).run();
}

}  // namespace lowbit::runtime
