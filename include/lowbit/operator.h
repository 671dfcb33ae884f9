#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "lowbit/executor.h"
#include "lowbit/export.h"
#include "lowbit/tensor.h"

namespace lowbit {

namespace ops {
struct PackedWeights;
class Prepared;
struct Step;
struct WeightMapping;
}  // namespace ops

/// An operator bound to one input shape. It is immutable, so threads may share it.
class LOWBIT_API Plan {
 public:
  const Shape& input_shape() const noexcept { return input_shape_; }
  const Shape& output_shape() const noexcept;
  DType output_type() const noexcept { return output_.type; }
  /// The algorithm and back end that `run` uses.
  const std::string& kernel() const noexcept;

  /// The bytes of workspace that `run` needs on `executor`.
  size_t workspace_size(const Executor& executor = calling_thread()) const;
  /// The alignment that `run` needs of the workspace.
  size_t workspace_alignment() const noexcept;

  /// Computes `output` from `input`, in a workspace that the library keeps for later runs. Each
  /// tensor's last axis must be contiguous. Its rows may have gaps, which stay untouched.
  void run(const Tensor& input, const Tensor& output, Executor& executor = calling_thread()) const;
  /// The same in the caller's workspace, unless that is empty. With contiguous tensors, it then
  /// allocates nothing.
  void run(const Tensor& input, const Tensor& output, std::span<std::byte> workspace,
           Executor& executor = calling_thread()) const;

  /// Allocates the output, and runs. `input` may have any strides. An 8-bit output is a quantized
  /// tensor.
  Tensor operator()(const Tensor& input, Executor& executor = calling_thread()) const;

 private:
  friend class Operator;
  Plan() = default;

  void check_input(const Tensor& input) const;

  const char* name_ = nullptr;
  std::shared_ptr<const ops::Prepared> prepared_;
  std::shared_ptr<const ops::Step> step_;
  Shape input_shape_;
  Encoding input_;
  Encoding output_;
  bool scale_per_call_ = false;
};

/// What every operator offers. Construction checks the options and packs the weights, once.
/// Operators are immutable; copies share the packed weights.
class LOWBIT_API Operator {
 public:
  /// Does the work that depends on the input's shape.
  Plan reshape(const Shape& input_shape) const;

  /// The short way: `reshape(input.shape())(input, executor)`.
  Tensor operator()(const Tensor& input, Executor& executor = calling_thread()) const;

 protected:
  Operator(const char* name, std::shared_ptr<const ops::Prepared> prepared, Encoding input,
           Encoding output, bool scale_per_call = false);

  const ops::Prepared& prepared() const noexcept { return *prepared_; }

 private:
  const char* name_;
  std::shared_ptr<const ops::Prepared> prepared_;
  Encoding input_;
  Encoding output_;
  bool scale_per_call_;
};

/// An operator that holds packed weights.
class LOWBIT_API WeightedOperator : public Operator {
 public:
  /// Exactly the weights that were packed, in their layout and with their parameters.
  Tensor unpack() const;

 protected:
  WeightedOperator(const char* name, const ops::PackedWeights& weights, Encoding input,
                   Encoding output, bool scale_per_call = false);

 private:
  std::shared_ptr<const ops::WeightMapping> mapping_;
};

}  // namespace lowbit
