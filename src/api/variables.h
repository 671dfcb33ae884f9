// What one run of a model leaves to the next: see `graph::Model::variables`.
#pragma once

#include <mutex>
#include <vector>

#include "runtime/execution.h"

namespace lowbit::api {

class Variables {
 public:
  /// `inputs` and `outputs` count the model's own, after which the graph has the variables'.
  Variables(std::vector<Tensor> values, size_t inputs, size_t outputs)
      : values_(std::move(values)), inputs_(inputs), outputs_(outputs) {}

  size_t size() const { return values_.size(); }

  /// Calls take turns if there are variables. Hold this from `feed` until the execution is idle.
  std::unique_lock<std::mutex> take_turn() {
    return has_any_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
  }

  void feed(runtime::Execution& execution) const {
    for (size_t i = 0; i < size(); ++i) execution.feed(inputs_ + i, values_[i]);
  }

  /// Takes the values that a run gave: all of them, or none if it throws.
  void update(runtime::Execution& execution) {
    if (!has_any_) return;
    std::vector<Tensor> next(size());
    for (size_t i = 0; i < size(); ++i) next[i] = execution.take_output(outputs_ + i);
    values_.swap(next);
  }

 private:
  std::vector<Tensor> values_;
  bool has_any_ = !values_.empty();
  size_t inputs_;
  size_t outputs_;
  std::mutex mutex_;
};

}  // namespace lowbit::api
