#include "runtime/execution.h"

#include <chrono>
#include <cstring>
#include <utility>

#include "base/memory_account.h"
#include "ops/transpose.h"
#include "tensor/dtype.h"

namespace lowbit::runtime {
namespace {

bool is_same(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() &&
         (a.size() == 0 || std::memcmp(a.raw_data(), b.raw_data(), a.byte_size()) == 0);
}

// A node computes in the type of what it reads, whatever it then writes.
std::string precision_of(const graph::Node& node) {
  const bool reads = node.input(0) && !node.trait<graph::ControlFlow>();
  const DType type = reads ? node.input_type(0).dtype : node.output().type.dtype;
  return std::string(is_8_bit(type) ? "int8" : name_of(type));
}

void check_cancellation(const RunOptions& options) {
  if (options.is_cancelled && options.is_cancelled())
    fail(ErrorCode::cancelled, "the run was cancelled");
}

}  // namespace

Execution::Execution(const Program& program, Executor& executor)
    : program_(program), executor_(executor), slots_(program.graph().value_count()) {
  plans_.reserve(program.stages().size());
}

void Execution::feed(size_t index, const Tensor& feed) {
  Slot& slot = slots_[program_.graph().inputs()[index]->id];
  if (slot.shape != feed.shape()) {
    plans_.clear();
    slot.shape = feed.shape();
  }
  if (feed.is_quantized() || !feed.is_contiguous()) {
    slot.own(ops::row_major(feed, executor_));
  } else {
    slot.refer_to(feed);
  }
}

void Execution::offer(size_t index, const Tensor& buffer) {
  slots_[program_.graph().end().input(index)->id].destination = &buffer;
}

void Execution::run(const RunOptions& options, std::vector<double>* seconds) {
  check_cancellation(options);
  for (size_t stage = 0; stage < program_.stages().size(); ++stage)
    run_stage(stage, options, seconds);
}

void Execution::plan(const RunOptions& options) {
  const size_t last = program_.stages().size() - 1;
  for (size_t stage = 0; stage < last; ++stage) run_stage(stage, options, nullptr);
  plan_for(last);
}

bool Execution::has_same_keys(size_t stage) const {
  const auto& keys = program_.stages()[stage].keys;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!is_same(*slots_[keys[i]->id].tensor, plans_[stage].keys[i])) return false;
  }
  return true;
}

const StagePlan& Execution::plan_for(size_t stage) {
  if (stage < plans_.size() && has_same_keys(stage)) return plans_[stage];
  // Shapes may change from here on, so the later plans go too.
  plans_.resize(stage);
  const ChargeTo session = ChargeTo::parent();
  return plans_.emplace_back(plan_stage(program_, stage, slots_, executor_.threads()));
}

void Execution::assign_memory(const StagePlan& plan) {
  if (arena_.data() == nullptr || arena_.size() < plan.arena_size) {
    const ChargeTo session = ChargeTo::parent();
    arena_ = {};  // Never hold both.
    arena_ = AlignedBuffer(plan.arena_size);
  }
  for (const auto [slot, offset] : plan.placements) slots_[slot].data = arena_.data() + offset;
  for (const auto [value, source, allocates] : plan.exports) {
    Slot& slot = slots_[value->id];
    const bool is_offered = slot.destination && slot.destination->shape() == slot.shape;
    if (!allocates) {
      slot.own(slots_[source].tensor->reshape(slot.shape));
    } else if (is_offered) {
      slot.refer_to(*slot.destination);
    } else {
      slot.own(Tensor::empty(value->type.dtype, slot.shape));
    }
    slot.is_fresh = allocates && !is_offered;
    if (allocates) slots_[source].data = slot.data;
  }
}

void Execution::run_stage(size_t stage, const RunOptions& options, std::vector<double>* seconds) {
  using Clock = std::chrono::steady_clock;
  const auto timed = [&](const graph::Node& node, const auto& body) {
    check_cancellation(options);
    const auto start = seconds ? Clock::now() : Clock::time_point();
    at_node(node.origin, body);
    if (seconds) seconds->push_back(std::chrono::duration<double>(Clock::now() - start).count());
  };
  if (program_.stages()[stage].is_control) {
    const Instruction& instruction = program_.instructions()[program_.stages()[stage].begin];
    timed(*instruction.node, [&] { run_control(stage, options); });
  } else {
    const StagePlan& plan = plan_for(stage);
    assign_memory(plan);
    for (const Call& call : plan.calls) timed(*call.node, [&] { run_call(call); });
  }
  for (const graph::Value* value : program_.stages()[stage].expiring) {
    slots_[value->id].owned.reset();
  }
}

void Execution::run_call(const Call& call) {
  inputs_.clear();
  outputs_.clear();
  for (const size_t slot : call.inputs) inputs_.push_back(slots_[slot].data);
  for (const size_t slot : call.outputs) outputs_.push_back(slots_[slot].data);
  call.step.run({inputs_, outputs_, arena_.data()}, executor_);
}

void Execution::run_control(size_t stage, const RunOptions& options) {
  const Instruction& instruction = program_.instructions()[program_.stages()[stage].begin];
  std::vector<Tensor> inputs;
  inputs.reserve(instruction.operands.size());
  for (const Operand& operand : instruction.operands) inputs.push_back(tensor_of(*operand.value));
  const auto run_body = [&](size_t index, std::span<const Tensor> feeds) {
    const Program& body = *instruction.bodies[index];
    std::unique_ptr<Execution>& execution = bodies_[&body];
    if (!execution) execution = std::make_unique<Execution>(body, executor_);
    return execution->run_as_body(feeds, options);
  };
  std::vector<Tensor> results = instruction.control->run(inputs, run_body);

  // Its plan only lists what to report and to release. As with feeds, new shapes end later plans.
  StagePlan plan;
  plan.calls.push_back({instruction.node, {.output_shape = results[0].shape(), .kernel = "graph"}});
  for (size_t i = 0; i < results.size(); ++i) {
    const graph::Value& value = instruction.node->output(i);
    Slot& slot = slots_[value.id];
    if (slot.shape != results[i].shape()) plans_.resize(stage);
    slot.shape = results[i].shape();
    slot.own(std::move(results[i]));
    slot.is_fresh = true;
    plan.exports.push_back({&value, value.id, true});
  }
  if (plans_.size() == stage) plans_.push_back(std::move(plan));
}

std::vector<Tensor> Execution::run_as_body(std::span<const Tensor> inputs,
                                           const RunOptions& options) {
  for (size_t i = 0; i < inputs.size(); ++i) feed(i, inputs[i]);
  run(options);
  std::vector<Tensor> results(program_.graph().end().input_count());
  for (size_t i = 0; i < results.size(); ++i) results[i] = take_output(i);
  release();
  return results;
}

const Tensor& Execution::tensor_of(const graph::Value& value) const {
  return value.constant ? *value.constant : *slots_[value.id].tensor;
}

const Tensor& Execution::output(size_t index) const {
  return tensor_of(*program_.graph().end().input(index));
}

Tensor Execution::take_output(size_t index) {
  Slot& slot = slots_[program_.graph().end().input(index)->id];
  return std::exchange(slot.is_fresh, false) ? output(index) : output(index).clone();
}

std::vector<NodeReport> Execution::report() const {
  std::vector<NodeReport> reports;
  for (const StagePlan& plan : plans_) {
    for (const auto& [node, step, inputs, outputs] : plan.calls) {
      reports.push_back({node->origin.name, node->label, precision_of(*node), step.kernel,
                         step.output_shape, step.operations});
    }
  }
  return reports;
}

void Execution::release() noexcept {
  for (const graph::Value* input : program_.graph().inputs()) slots_[input->id].owned.reset();
  const graph::Node& end = program_.graph().end();
  for (size_t i = 0; i < end.input_count(); ++i) slots_[end.input(i)->id].destination = nullptr;
  for (const StagePlan& plan : plans_) {
    for (const Export& exported : plan.exports) slots_[exported.value->id].owned.reset();
  }
}

}  // namespace lowbit::runtime
