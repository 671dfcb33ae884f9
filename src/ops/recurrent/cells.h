// The elementwise part of one time step, for one sequence of the batch.
#pragma once

#include <vector>

#include "ops/recurrent/recurrent.h"

namespace lowbit::ops {

/// Each function takes the sums of its gates, and overwrites them. `T` is float or double.
template <typename T>
class Cells {
 public:
  Cells(const RecurrentDirection& direction, const RecurrentOptions& options,
        const kernels::Table& table);

  void rnn(T* gate, T* hidden) const;
  void lstm(T* gates, T* hidden, T* cell) const;

  /// A GRU's first half. `gates` holds the update and reset gates; `result` gets `reset * operand`.
  void gru_reset(T* gates, const T* operand, T* result) const;
  /// Its second half, where the candidate's sum is `candidate + addend`.
  void gru_update(T* update, T* candidate, const T* addend, T* hidden) const;

 private:
  struct Function {
    Activation activation;
    std::optional<ElementMap> map;
  };

  void activate(size_t function, T* values, size_t count) const;
  void clip_and_activate(size_t function, T* values, size_t count) const;
  void add(const T* a, const T* b, T* result) const;
  void subtract(const T* a, const T* b, T* result) const;
  void multiply(const T* a, const T* b, T* result) const;
  void clamp(T* values, size_t count, float low, float high) const;
  void peep(size_t peephole, const T* cell, T* gate) const;

  const kernels::Table& table_;
  RecurrentOptions options_;
  size_t size_;
  std::vector<Function> functions_;
  std::vector<T> peepholes_;
  std::vector<T> ones_;
};

}  // namespace lowbit::ops
