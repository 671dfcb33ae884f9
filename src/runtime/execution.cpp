// Runs a program segment by segment. A segment is planned again only if an input's shape changed,
// or a value that its nodes are prepared from (one of its keys). Otherwise a run just points the
// slots at their memory and makes the plan's calls.
#include "runtime/execution.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <optional>
#include <utility>

#include "base/memory_account.h"
#include "graph/precision.h"
#include "ops/copy/transpose.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"

namespace lowbit::runtime {
namespace {

bool is_same(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() &&
         (a.size() == 0 || std::memcmp(a.raw_data(), b.raw_data(), a.byte_size()) == 0);
}

// A caller's true may be any byte but 0, while operators rely on its being 1.
bool has_odd_booleans(const Tensor& given) {
  if (given.dtype() != DType::boolean) return false;
  uint8_t bits = 0;
  for (const uint8_t byte : std::span(static_cast<uint8_t*>(given.raw_data()), given.byte_size())) {
    bits |= byte;
  }
  return bits > 1;
}

// A copy of a feed as operators read it, unless they can read the feed itself.
std::optional<Tensor> plain_copy(const Tensor& feed, Executor& executor) {
  std::optional<Tensor> copy;
  if (feed.is_quantized() || !feed.is_contiguous()) copy = ops::row_major(feed, executor);
  const Tensor& given = copy ? *copy : feed;
  if (!has_odd_booleans(given)) return copy;
  Tensor truths = Tensor::empty(DType::boolean, given.shape());
  ops::Converter(DType::u8, DType::boolean)(given.raw_data(), truths.raw_data(), given.byte_size());
  return truths;
}

void check_cancellation(const RunOptions& options) {
  if (options.is_cancelled && options.is_cancelled())
    fail(ErrorCode::cancelled, "the run was cancelled");
}

}  // namespace

Execution::Execution(const Program& program, Executor& executor)
    : program_(program), executor_(executor), slots_(program), plans_(program.segments().size()) {}

void Execution::feed(size_t index, const Tensor& feed) {
  set_input(index, feed);
  Slot& slot = slots_[static_cast<SlotId>(index)];
  if (feed.is_none()) slot.own(feed);
  if (!feed.is_sequence()) return;
  std::vector<Tensor> items;
  for (const Tensor& item : feed.items())
    items.push_back(plain_copy(item, executor_).value_or(item));
  slot.own(Tensor::sequence(feed.dtype(), std::move(items)));
}

void Execution::set_input(size_t index, const Tensor& value) {
  Slot& slot = slots_[static_cast<SlotId>(index)];
  if (slots_.shapes()[slot.shape] != value.shape()) {
    drop_plans_from(0);
    slots_.shapes().replace(slot.shape, value.shape());
  }
  if (std::optional<Tensor> copy = plain_copy(value, executor_)) {
    slot.own(*std::move(copy));
  } else {
    slot.refer_to(value);
  }
}

void Execution::select(std::vector<bool> outputs) {
  if (outputs == selection_.outputs()) return;
  drop_plans_from(0);
  selection_ = Selection(program_, std::move(outputs));
}

void Execution::seed(uint64_t seed, uint64_t run) {
  draw_ = {seed, run};
  for (const auto& [program, body] : bodies_) body->seed(seed, run);
}

void Execution::offer(size_t index, const Tensor& buffer) {
  slots_[program_.outputs()[index]].destination = &buffer;
}

void Execution::run(const RunOptions& options, std::vector<double>* seconds) {
  check_cancellation(options);
  for (size_t segment = 0; segment < plans_.size(); ++segment)
    run_segment(segment, options, seconds);
}

void Execution::plan(const RunOptions& options) {
  const size_t last = plans_.size() - 1;
  for (size_t segment = 0; segment < last; ++segment) run_segment(segment, options, nullptr);
  plan_for(last);
}

void Execution::drop_plans_from(size_t segment) {
  if (segment >= planned_) return;
  slots_.shapes().truncate(plans_[segment].first_shape);
  planned_ = segment;
}

// Replanning a segment can change its results' shapes, so the later plans are dropped too.
SegmentPlan& Execution::begin_plan(size_t segment) {
  drop_plans_from(segment);
  planned_ = segment + 1;
  plans_[segment].first_shape = slots_.shapes().size();
  return plans_[segment];
}

bool Execution::has_same_keys(size_t segment) const {
  const auto is_kept = [&](const auto& key) {
    return is_same(*slots_[key.first].tensor, key.second);
  };
  return std::ranges::all_of(plans_[segment].keys, is_kept);
}

const SegmentPlan& Execution::plan_for(size_t segment) {
  if (segment >= planned_ || !has_same_keys(segment)) {
    const ChargeTo session = ChargeTo::parent();
    plan_segment(program_, selection_, program_.segments()[segment], slots_, executor_.threads(),
                 begin_plan(segment));
  }
  return plans_[segment];
}

void Execution::assign_memory(const SegmentPlan& plan) {
  if (arena_.data() == nullptr || arena_.size() < plan.arena_size) {
    const ChargeTo session = ChargeTo::parent();
    // An arena that grew once will probably grow again, as with a key-value cache, so leave room.
    const size_t size = arena_.data() ? size_class(plan.arena_size) : plan.arena_size;
    arena_ = {};  // Free the old arena first, to keep the peak low.
    arena_ = AlignedBuffer(size);
  }
  for (const auto [slot, offset] : plan.placements) slots_[slot].data = arena_.data() + offset;
  for (const auto [id, dtype, source, allocates] : plan.exports) {
    Slot& slot = slots_[id];
    const Shape& shape = slots_.shape(id);
    const bool is_offered = slot.destination && slot.destination->shape() == shape;
    if (!allocates) {
      slot.own(slots_[source].tensor->reshape(shape));
    } else if (is_offered) {
      slot.refer_to(*slot.destination);
    } else {
      slot.own(at_node(program_.values()[id]->producer->origin,
                       [&, type = dtype] { return Tensor::empty(type, shape); }));
    }
    slot.is_fresh = allocates && !is_offered;
    if (allocates) slots_[source].data = slot.data;
  }
}

void Execution::run_segment(size_t segment, const RunOptions& options,
                            std::vector<double>* seconds) {
  using Clock = std::chrono::steady_clock;
  const auto timed = [&](const Instruction& instruction, const auto& body) {
    check_cancellation(options);
    const auto start = seconds ? Clock::now() : Clock::time_point();
    try {
      body();
    } catch (const Error& error) {
      fail_at(instruction.node->origin, error);
    }
    if (seconds) seconds->push_back(std::chrono::duration<double>(Clock::now() - start).count());
  };
  if (program_.segments()[segment].control) {
    const size_t index = program_.segments()[segment].begin;
    if (selection_.when(program_, index) != When::skipped) {
      timed(program_.instructions()[index], [&] { run_control(segment, options); });
    } else if (segment >= planned_) {
      begin_plan(segment).exports.clear();
    }
  } else {
    const SegmentPlan& plan = plan_for(segment);
    assign_memory(plan);
    const SlotId* arguments = plan.arguments.data();
    for (const Call& call : plan.calls) {
      timed(*call.instruction, [&] { arguments = run_call(plan.calls[call.runner], arguments); });
    }
  }
  for (const SlotId slot : program_.segments()[segment].expiring) slots_[slot].owned.reset();
}

const SlotId* Execution::run_call(const Call& call, const SlotId* arguments) {
  pointers_.resize(call.inputs + call.outputs);
  for (void*& pointer : pointers_) pointer = slots_[*arguments++].data;
  call.run({{pointers_.data(), call.inputs},
            std::span(pointers_).last(call.outputs),
            arena_.data(),
            &draw_},
           executor_);
  return arguments;
}

void Execution::run_control(size_t segment, const RunOptions& options) {
  const Segment& control = program_.segments()[segment];
  const Instruction& instruction = program_.instructions()[control.begin];
  std::vector<Tensor> inputs;
  inputs.reserve(instruction.operands.size());
  for (const Operand& operand : instruction.operands)
    inputs.push_back(*slots_[operand.slot].tensor);
  const auto run_body = [&](size_t index, std::span<const Tensor> feeds) {
    if (const std::optional<Error>& fault = control.control->bodies()[index].fault) {
      fail(fault->code(), fault->what());
    }
    const Program& body = *control.bodies[index];
    std::unique_ptr<Execution>& execution = bodies_[&body];
    if (!execution) {
      execution = std::make_unique<Execution>(body, executor_);
      execution->seed(draw_.seed, draw_.run);
    }
    return execution->run_as_body(feeds, options);
  };
  std::vector<Tensor> results = control.control->run(inputs, run_body);

  // A control-flow segment has no calls. Its plan records the results' shapes, and what to release.
  const auto has_shape = [&](const Result& result, const Tensor& tensor) {
    return slots_.shape(result.slot) == tensor.shape();
  };
  if (segment >= planned_ || !std::ranges::equal(instruction.results, results, has_shape)) {
    SegmentPlan& plan = begin_plan(segment);
    plan.exports.clear();
    for (size_t i = 0; i < results.size(); ++i) {
      const Result& result = instruction.results[i];
      slots_[result.slot].shape = slots_.shapes().add(results[i].shape());
      plan.exports.push_back({result.slot, result.dtype, result.slot, true});
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    slots_[instruction.results[i].slot].own(std::move(results[i]));
    slots_[instruction.results[i].slot].is_fresh = true;
  }
}

std::vector<Tensor> Execution::run_as_body(std::span<const Tensor> inputs,
                                           const RunOptions& options) {
  for (size_t i = 0; i < inputs.size(); ++i) set_input(i, inputs[i]);
  run(options);
  ++draw_.pass;
  std::vector<Tensor> results(program_.outputs().size());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = output(i).is_sequence() ? output(i) : take_output(i);
  }
  release();
  return results;
}

const Tensor& Execution::output(size_t index) const {
  return *slots_[program_.outputs()[index]].tensor;
}

Tensor Execution::take_output(size_t index) {
  Slot& slot = slots_[program_.outputs()[index]];
  const bool is_fresh = std::exchange(slot.is_fresh, false) && !output(index).is_sequence();
  return is_fresh ? output(index) : output(index).clone();
}

std::vector<NodeReport> Execution::report() {
  std::vector<NodeReport> reports;
  const auto add = [&](const Instruction& instruction, const ops::Step& step) {
    const graph::Node& node = *instruction.node;
    reports.push_back({node.origin.name, node.label, precision_of(node), step.kernel,
                       slots_.shape(instruction.results[0].slot), step.operations});
  };
  for (size_t index = 0; index < planned_; ++index) {
    const Segment& segment = program_.segments()[index];
    if (segment.control) {
      add(program_.instructions()[segment.begin],
          {.kernel = segment.bodies.empty() ? "direct" : "graph"});
    }
    for (const Call& call : plans_[index].calls) {
      add(*call.instruction, (*call.binder)(slots_.shapes_of(call.instruction->operands)).step);
    }
  }
  return reports;
}

void Execution::release() noexcept {
  for (SlotId input = 0; input < program_.input_count(); ++input) slots_[input].owned.reset();
  for (const SlotId output : program_.outputs()) slots_[output].destination = nullptr;
  for (size_t segment = 0; segment < planned_; ++segment) {
    for (const Export& exported : plans_[segment].exports) slots_[exported.slot].owned.reset();
  }
}

}  // namespace lowbit::runtime
