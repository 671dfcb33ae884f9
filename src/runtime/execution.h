// The state of one run at a time: plans for the latest shapes, and an arena.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "lowbit/session.h"
#include "runtime/segment_plan.h"

namespace lowbit::runtime {

/// Once a method has thrown, it may only be destroyed.
class Execution {
 public:
  Execution(const Program& program, Executor& executor);

  /// Sets the graph's input `index`. `feed` must stay alive until `release`, unless it is none.
  void feed(size_t index, const Tensor& feed);
  /// Asks this run to write the graph's output `index` straight into `buffer`, which happens if a
  /// step writes that output and the shapes agree. `buffer` is contiguous, of the output's type,
  /// and overlaps no other feed or buffer; it must stay alive until `release`.
  void offer(size_t index, const Tensor& buffer);
  /// From now on runs only what these outputs need; an empty list means all. A change plans anew.
  void select(std::vector<bool> outputs);
  /// Sets what random operators draw from. Call it before each run that is to have other numbers.
  void seed(uint64_t seed, uint64_t run);
  /// Runs the graph. If `seconds` is given, appends the time of each call.
  void run(const RunOptions& options = {}, std::vector<double>* seconds = nullptr);
  /// Plans every segment. All but the last must run for that, since later shapes depend on them.
  void plan(const RunOptions& options = {});
  /// The graph's output `index`, until `release`.
  const Tensor& output(size_t index) const;
  /// The same, sharing memory with nothing else.
  Tensor take_output(size_t index);
  /// The calls of the latest plans.
  std::vector<NodeReport> report();
  /// Lets go of the feeds and of the run's results.
  void release() noexcept;

 private:
  void set_input(size_t index, const Tensor& value);
  void drop_plans_from(size_t segment);
  SegmentPlan& begin_plan(size_t segment);
  const SegmentPlan& plan_for(size_t segment);
  bool has_same_keys(size_t segment) const;
  void assign_memory(const SegmentPlan& plan);
  void run_segment(size_t segment, const RunOptions& options, std::vector<double>* seconds);
  /// Returns the arguments of the next call.
  const SlotId* run_call(const Call& call, const SlotId* arguments);
  void run_control(size_t segment, const RunOptions& options);
  std::vector<Tensor> run_as_body(std::span<const Tensor> inputs, const RunOptions& options);

  const Program& program_;
  Executor& executor_;
  Slots slots_;
  Selection selection_;
  ops::Draw draw_;
  std::vector<SegmentPlan> plans_;
  size_t planned_ = 0;  // The leading segments whose plans may still hold.
  std::map<const Program*, std::unique_ptr<Execution>> bodies_;  // Those that have run.
  AlignedBuffer arena_;
  std::vector<void*> pointers_;
};

}  // namespace lowbit::runtime
