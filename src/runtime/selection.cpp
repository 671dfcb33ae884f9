#include "runtime/selection.h"

#include <utility>

namespace lowbit::runtime {

Selection::Selection(const Program& program, std::vector<bool> outputs)
    : outputs_(std::move(outputs)) {
  if (outputs_.empty()) return;
  when_.assign(program.instructions().size(), When::skipped);
  is_read_.resize(program.values().size());
  std::vector<bool> needs_shape(is_read_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i]) is_read_[program.outputs()[i]] = true;
  }
  for (size_t index = when_.size(); index-- > 0;) {
    const Instruction& instruction = program.instructions()[index];
    const graph::Node& node = *instruction.node;
    bool is_bound = false;
    bool runs = false;
    for (const Result& result : instruction.results) {
      is_bound = is_bound || needs_shape[result.slot];
      runs = runs || is_read_[result.slot];
    }
    if (!is_bound && !runs) continue;
    runs = runs || node.op->always_runs() || node.trait<graph::ControlFlow>() != nullptr;
    when_[index] = runs ? instruction.when : When::never;
    for (const size_t input : instruction.value_inputs) {
      is_read_[program.slot_of(*node.input(input))] = true;
    }
    for (const Operand& operand : instruction.operands) {
      (runs && operand.is_read ? is_read_ : needs_shape)[operand.slot] = true;
    }
  }
}

}  // namespace lowbit::runtime
