// The elementwise part of one time step, for one sequence of the batch.
#pragma once

#include <vector>

#include "ops/recurrent.h"

namespace lowbit::ops {

/// Each function takes the sums of its gates, and overwrites them.
class Cells {
 public:
  Cells(const RecurrentDirection& direction, const RecurrentOptions& options,
        const kernels::Table& table);

  void rnn(float* gate, float* hidden) const;
  void lstm(float* gates, float* hidden, float* cell) const;

  /// A GRU's first half. `gates` holds the update and reset gates; `result` gets `reset * operand`.
  void gru_reset(float* gates, const float* operand, float* result) const;
  /// Its second half, where the candidate's sum is `candidate + addend`.
  void gru_update(const float* update, float* candidate, const float* addend, float* hidden) const;

 private:
  struct Function {
    Activation activation;
    std::optional<ElementMap> map;
  };

  void activate(size_t function, float* values, size_t count) const;
  void clip_and_activate(size_t function, float* values, size_t count) const;
  void add(const float* a, const float* b, float* result) const;
  void subtract(const float* a, const float* b, float* result) const;
  void multiply(const float* a, const float* b, float* result) const;
  void peep(size_t peephole, const float* cell, float* gate) const;

  const kernels::Table& table_;
  RecurrentOptions options_;
  size_t size_;
  std::vector<Function> functions_;
  std::vector<float> peepholes_;
};

}  // namespace lowbit::ops
