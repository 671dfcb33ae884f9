#include "runtime/program.h"

#include <algorithm>
#include <utility>

namespace lowbit::runtime {
namespace {

using graph::Need;
using graph::Node;
using graph::Value;

// Visits the values whose elements an instruction needs, to prepare or to run.
template <typename Visit>
void for_each_read(const Instruction& instruction, const Visit& visit) {
  for (const size_t input : instruction.value_inputs) visit(*instruction.node->input(input));
  if (instruction.when == When::never) return;
  for (const Operand& operand : instruction.operands) {
    if (operand.is_read) visit(*operand.value);
  }
}

}  // namespace

Program::Program(graph::Graph graph) : graph_(std::move(graph)), usages_(graph_.value_count()) {
  graph_.for_each([&](Node& node) { add_instruction(node); });
  own_constants();
  schedule();
  trace_reads();
}

void Program::add_instruction(Node& node) {
  Instruction& instruction = instructions_.emplace_back(Instruction{&node});
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (node.input(i) == nullptr) continue;
    const Need need = node.op->need(node, i);
    if (need == Need::value) {
      instruction.value_inputs.push_back(i);
    } else {
      instruction.operands.push_back({node.input(i), need == Need::data});
    }
  }
  if (auto* control = node.trait<graph::ControlFlow>()) {
    instruction.control = control;
    for (graph::Graph& body : std::exchange(control->bodies(), {})) {
      instruction.bodies.push_back(std::make_unique<Program>(std::move(body)));
    }
    return;
  }
  const std::optional<graph::Values> values = constant_values(node);
  if (!values) return;
  instruction.binder = node.op->prepare(node, *values);
  for (const size_t input : instruction.value_inputs) node.release_input(input);
  instruction.value_inputs.clear();
}

// The model's file may change, and the caller's bytes go away, once loading is over.
void Program::own_constants() {
  std::vector<bool> owned(graph_.value_count());
  const auto own_inputs = [&](Node& node) {
    for (size_t i = 0; i < node.input_count(); ++i) {
      if (!node.constant(i) || owned[node.input(i)->id]) continue;
      node.input(i)->constant = node.constant(i)->clone();
      owned[node.input(i)->id] = true;
    }
  };
  graph_.for_each(own_inputs);
  own_inputs(graph_.end());
}

void Program::schedule() {
  std::vector<bool> is_data(graph_.value_count());
  for (const Value* input : graph_.inputs()) is_data[input->id] = true;
  std::vector<size_t> key_of(graph_.value_count(), Usage::kNoStage);
  stages_.emplace_back();
  for (size_t index = 0; index < instructions_.size(); ++index) {
    Instruction& instruction = instructions_[index];
    if (instruction.control) {
      schedule_control(index, is_data);
      continue;
    }
    const Node& node = *instruction.node;
    for (const size_t input : instruction.value_inputs) {
      if (usage(*node.input(input)).stage == stages_.size() - 1) stages_.push_back({index});
    }
    const size_t stage = stages_.size() - 1;
    stages_[stage].end = index + 1;
    for (const size_t input : instruction.value_inputs) {
      const Value* value = node.input(input);
      if (!is_data[value->id] || key_of[value->id] == stage) continue;
      key_of[value->id] = stage;
      stages_[stage].keys.push_back(value);
    }

    bool reads_data = false;
    for_each_read(instruction, [&](const Value& value) { reads_data |= is_data[value.id]; });
    if (!reads_data) {
      instruction.when = When::reshape;
      continue;
    }
    for (const Value* output : node.outputs()) {
      is_data[output->id] = true;
      usages_[output->id] = {.stage = stage, .last_read = index};
    }
  }
}

void Program::schedule_control(size_t index, std::vector<bool>& is_data) {
  for (const Value* output : instructions_[index].node->outputs()) {
    is_data[output->id] = true;
    usages_[output->id] = {.stage = stages_.size(), .last_read = index};
  }
  stages_.push_back({.begin = index, .end = index + 1, .is_control = true});
  stages_.push_back({.begin = index + 1, .end = index + 1});
}

// Goes backwards, so that the first read that it meets is a value's last.
void Program::trace_reads() {
  std::vector<bool> is_read(graph_.value_count());
  for (size_t i = 0; i < graph_.end().input_count(); ++i) {
    const size_t output = graph_.end().input(i)->id;
    is_read[output] = usages_[output].escapes = true;
  }
  for (size_t stage = stages_.size(); stage-- > 0;) {
    for (size_t index = stages_[stage].end; index-- > stages_[stage].begin;) {
      Instruction& instruction = instructions_[index];
      const std::vector<Value*>& outputs = instruction.node->outputs();
      const auto is_needed = [&](const Value* value) { return is_read[value->id]; };
      if (!instruction.control && std::none_of(outputs.begin(), outputs.end(), is_needed)) {
        instruction.when = When::never;
      }
      for_each_read(instruction, [&](const Value& value) {
        if (is_read[value.id]) return;
        is_read[value.id] = true;
        Usage& usage = usages_[value.id];
        usage.last_read = index;
        usage.escapes = usage.stage < stage;
        if (usage.escapes) stages_[stage].expiring.push_back(&value);
      });
    }
  }
}

}  // namespace lowbit::runtime
