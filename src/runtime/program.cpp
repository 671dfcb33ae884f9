#include "runtime/program.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ops/packing_memo.h"
#include "ops/weight_buffer.h"
#include "tensor/watch.h"

namespace lowbit::runtime {
namespace {

using graph::Need;
using graph::Node;
using graph::Value;

constexpr SlotId kNoSlot = ~SlotId{0};
constexpr size_t kNoSegment = ~size_t{0};

// The largest of the values, if it is worth sharing; or null.
const Tensor* weights_among(const graph::Values& values) {
  const Tensor* largest = nullptr;
  for (const Tensor* tensor : values.tensors) {
    if (tensor && (!largest || tensor->byte_size() > largest->byte_size())) largest = tensor;
  }
  return largest && largest->byte_size() >= ops::kLeastSharedBytes ? largest : nullptr;
}

void prepare_and_release(Node& node, const graph::Values& values, Instruction& instruction) {
  instruction.binder = node.op->prepare(node, values);
  for (const size_t input : std::exchange(instruction.value_inputs, {})) node.release_input(input);
}

}  // namespace

Program::Program(graph::Graph graph) : Program(std::move(graph), Unfinished{}) {
  pack_shared_weights();
  finish();
}

Program::Program(graph::Graph graph, Unfinished /*tag*/)
    : graph_(std::move(graph)), slots_(graph_.value_count(), kNoSlot) {
  size_t nodes = 0;
  size_t inputs = 0;
  graph_.for_each([&](const Node& node) {
    ++nodes;
    inputs += node.input_count();
  });
  // Instructions point into the last two.
  instructions_.reserve(nodes);
  operands_.reserve(inputs);
  results_.reserve(graph_.value_count());

  for (Value* input : graph_.inputs()) add_slot(*input);
  graph::EquivalenceFinder equivalents;
  graph_.for_each([&](Node& node) { add_instruction(node, equivalents); });
  for (size_t i = 0; i < graph_.end().input_count(); ++i) {
    outputs_.push_back(add_slot(*graph_.end().input(i)));
  }
}

void Program::list_unpacked(std::vector<Unpacked>& all) const {
  all.insert(all.end(), unpacked_.begin(), unpacked_.end());
  for (const auto& [index, segment] : controls_) {
    for (const std::unique_ptr<Program>& body : segment.bodies) {
      if (body) body->list_unpacked(all);
    }
  }
}

// The readers of the same weights are prepared together, whichever bodies they are in. So they
// share the work, and the original is freed before the next one is packed.
void Program::pack_shared_weights() {
  std::vector<Unpacked> all;
  list_unpacked(all);
  std::unordered_map<uintptr_t, std::vector<Unpacked>> readers_of;
  for (const Unpacked& reader : all) readers_of[reader.weights].push_back(reader);
  for (const Unpacked& first : all) {
    const std::vector<Unpacked> readers = std::exchange(readers_of[first.weights], {});
    if (readers.size() < 2) continue;
    ops::PackingMemo memo;
    for (const Unpacked& reader : readers) {
      const graph::Values values = *constant_values(*reader.node);
      for (const Tensor* value : values.tensors) {
        if (value) memo.add_constant(*value);
      }
      try {
        prepare_and_release(*reader.node, values, *reader.instruction);
      } catch (const Error& error) {
        // `finish` meets a faulty node again, and knows whether a body is to keep the fault.
        if (error.code() != ErrorCode::invalid_argument) fail_at(reader.node->origin, error);
      }
    }
  }
}

void Program::finish() {
  for (const Unpacked& reader : std::exchange(unpacked_, {})) {
    if (reader.instruction->binder) continue;
    at_node(reader.node->origin, [&] {
      prepare_and_release(*reader.node, *constant_values(*reader.node), *reader.instruction);
    });
  }
  for (auto& [index, segment] : controls_) {
    const Node& node = *instructions_[index].node;
    std::vector<graph::Body>& bodies = node.trait<graph::ControlFlow>()->bodies();
    for (size_t i = 0; i < bodies.size(); ++i) {
      std::unique_ptr<Program>& body = segment.bodies[i];
      if (body) at_node(node.origin, [&] { bodies[i].keep_fault_of([&] { body->finish(); }); });
      if (bodies[i].fault) body.reset();
    }
  }
  trace_reads(schedule());
  controls_.clear();
}

SlotId Program::add_slot(Value& value) {
  if (slots_[value.id] == kNoSlot) {
    slots_[value.id] = static_cast<SlotId>(values_.size());
    values_.push_back(&value);
  }
  return slots_[value.id];
}

void Program::add_instruction(Node& node, graph::EquivalenceFinder& equivalents) {
  Instruction& instruction = instructions_.emplace_back(Instruction{&node});
  const size_t first_operand = operands_.size();
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (node.input(i) == nullptr) continue;
    const Need need = node.op->need(node, i);
    if (need == Need::value) {
      instruction.value_inputs.push_back(i);
    } else {
      operands_.push_back({add_slot(*node.input(i)), node.input_type(i).dtype, need == Need::data});
    }
  }
  for (Value* output : node.outputs()) results_.push_back({add_slot(*output), output->type.dtype});
  instruction.operands = std::span(operands_).subspan(first_operand);
  instruction.results = std::span(results_).last(node.outputs().size());

  const size_t index = instructions_.size() - 1;
  if (auto* control = node.trait<graph::ControlFlow>()) {
    Segment& segment = controls_[index] = {.begin = index, .end = index + 1, .control = control};
    for (graph::Body& body : control->bodies()) {
      std::unique_ptr<Program>& program = segment.bodies.emplace_back();
      body.keep_fault_of([&] { program.reset(new Program(std::move(body.graph), Unfinished{})); });
    }
  } else if (const std::optional<graph::Values> values = constant_values(node)) {
    instruction.equivalent = equivalents.find(node, *values, index);
    if (const Tensor* weights = weights_among(*values)) {
      unpacked_.push_back({&node, &instruction, TensorAccess::address_of(*weights)});
    } else {
      prepare_and_release(node, *values, instruction);
    }
  } else {
    for (const size_t input : instruction.value_inputs) add_slot(*node.input(input));
  }
}

// Visits the slots whose elements an instruction needs, to prepare or to run.
template <typename Visit>
void Program::for_each_read(const Instruction& instruction, const Visit& visit) const {
  for (const size_t input : instruction.value_inputs)
    visit(slot_of(*instruction.node->input(input)));
  if (instruction.when == When::never) return;
  for (const Operand& operand : instruction.operands) {
    if (operand.is_read) visit(operand.slot);
  }
}

std::vector<size_t> Program::schedule() {
  std::vector<size_t> segment_of(values_.size(), kNoSegment);
  std::vector<size_t> key_of(values_.size(), kNoSegment);
  const auto is_data = [&](SlotId slot) {
    return slot < input_count() || segment_of[slot] != kNoSegment;
  };
  segments_.emplace_back();
  for (size_t index = 0; index < instructions_.size(); ++index) {
    Instruction& instruction = instructions_[index];
    const Node& node = *instruction.node;
    if (const auto control = controls_.find(index); control != controls_.end()) {
      for (const Result& result : instruction.results) segment_of[result.slot] = segments_.size();
      segments_.push_back(std::move(control->second));
      segments_.push_back({.begin = index + 1, .end = index + 1});
      continue;
    }
    for (const size_t input : instruction.value_inputs) {
      if (segment_of[slot_of(*node.input(input))] == segments_.size() - 1)
        segments_.push_back({index});
    }
    const size_t segment = segments_.size() - 1;
    segments_[segment].end = index + 1;
    for (const size_t input : instruction.value_inputs) {
      const SlotId slot = slot_of(*node.input(input));
      if (is_data(slot) && std::exchange(key_of[slot], segment) != segment)
        segments_[segment].keys.push_back(slot);
    }
    for (Operand& operand : instruction.operands)
      operand.is_local = segment_of[operand.slot] == segment;

    bool reads_data = node.op->is_random();
    for_each_read(instruction, [&](SlotId slot) { reads_data |= is_data(slot); });
    if (reads_data) {
      for (const Result& result : instruction.results) segment_of[result.slot] = segment;
    } else {
      instruction.when = When::reshape;
    }
  }
  return segment_of;
}

// Goes backwards, so that the first read that it meets is a value's last.
void Program::trace_reads(const std::vector<size_t>& segment_of) {
  struct Reads {
    bool exist = false;
    bool escape = false;
    size_t last = 0;
  };
  std::vector<Reads> reads(values_.size());
  for (const SlotId output : outputs_) reads[output] = {true, true};
  for (size_t segment = segments_.size(); segment-- > 0;) {
    for (size_t index = segments_[segment].end; index-- > segments_[segment].begin;) {
      Instruction& instruction = instructions_[index];
      bool is_needed = segments_[segment].control != nullptr || instruction.node->op->always_runs();
      for (Result& result : instruction.results) {
        is_needed |= reads[result.slot].exist;
        result.escapes = reads[result.slot].escape;
        result.last_read = static_cast<uint32_t>(std::max(index, reads[result.slot].last));
      }
      if (!is_needed) instruction.when = When::never;
      for_each_read(instruction, [&](SlotId slot) {
        if (reads[slot].exist) return;
        reads[slot] = {true, segment_of[slot] < segment, index};
        if (reads[slot].escape) segments_[segment].expiring.push_back(slot);
      });
    }
  }
}

}  // namespace lowbit::runtime
