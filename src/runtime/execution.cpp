#include "runtime/execution.h"

#include <chrono>
#include <cstring>
#include <utility>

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
  const DType type = node.input(0) ? node.input_type(0).dtype : node.output().type.dtype;
  return std::string(is_8_bit(type) ? "int8" : name_of(type));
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

void Execution::run(std::vector<double>* seconds) {
  for (size_t stage = 0; stage < program_.stages().size(); ++stage) run_stage(stage, seconds);
}

void Execution::plan() {
  const size_t last = program_.stages().size() - 1;
  for (size_t stage = 0; stage < last; ++stage) run_stage(stage, nullptr);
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
  return plans_.emplace_back(plan_stage(program_, stage, slots_, executor_.threads()));
}

void Execution::assign_memory(const StagePlan& plan) {
  if (arena_.data() == nullptr || arena_.size() < plan.arena_size) {
    arena_ = {};  // Never hold both.
    arena_ = AlignedBuffer(plan.arena_size);
  }
  for (const auto [slot, offset] : plan.placements) slots_[slot].data = arena_.data() + offset;
  for (const auto [value, source, allocates] : plan.exports) {
    Slot& slot = slots_[value->id];
    slot.own(allocates ? Tensor::empty(value->type.dtype, slot.shape)
                       : slots_[source].tensor->reshape(slot.shape));
    slot.is_fresh = allocates;
    if (allocates) slots_[source].data = slot.data;
  }
}

void Execution::run_stage(size_t stage, std::vector<double>* seconds) {
  using Clock = std::chrono::steady_clock;
  const StagePlan& plan = plan_for(stage);
  assign_memory(plan);
  for (const Call& call : plan.calls) {
    const auto start = seconds ? Clock::now() : Clock::time_point();
    run_call(call);
    if (seconds) seconds->push_back(std::chrono::duration<double>(Clock::now() - start).count());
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
  at_node(call.node->origin, [&] { call.step.run({inputs_, outputs_, arena_.data()}, executor_); });
}

Tensor Execution::take_output(size_t index) {
  const graph::Value& value = *program_.graph().end().input(index);
  if (value.constant) return value.constant->clone();
  Slot& slot = slots_[value.id];
  return std::exchange(slot.is_fresh, false) ? *slot.tensor : slot.tensor->clone();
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
  for (const StagePlan& plan : plans_) {
    for (const Export& exported : plan.exports) slots_[exported.value->id].owned.reset();
  }
}

void ExecutionPool::GiveBack::operator()(Execution* execution) const noexcept {
  execution->release();
  for (std::atomic<Execution*>& place : pool->idle_) {
    Execution* empty = nullptr;
    if (place.compare_exchange_strong(empty, execution)) return;
  }
  delete execution;
}

ExecutionPool::~ExecutionPool() {
  for (std::atomic<Execution*>& place : idle_) delete place.load();
}

ExecutionPool::Lease ExecutionPool::lease() {
  for (std::atomic<Execution*>& place : idle_) {
    if (place.load(std::memory_order_relaxed) == nullptr) continue;
    if (Execution* execution = place.exchange(nullptr)) return {execution, {this}};
  }
  return {new Execution(program_, executor_), {this}};
}

}  // namespace lowbit::runtime
