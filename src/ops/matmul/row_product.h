// What products of rows with a constant matrix share, if their result is always a float.
//
// Their steps take [..., depth] and give [..., outputs]. One more input after all the others is a
// residual of the output's shape, which may be the output's own memory.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/output_stage/output_stage.h"
#include "ops/encoding.h"
#include "ops/step.h"

namespace lowbit::ops {

/// What follows the product, in this order.
struct Epilogue {
  std::optional<Tensor> bias = {};  ///< One float for each output.
  Bounds bounds = {};
  Bounds sum_bounds = {};  ///< After the residual.
};

class RowProduct : public Prepared {
 public:
  Step reshape(std::span<const Shape> inputs) const final;

 protected:
  /// `writers` are those without and with a residual, which is input number `residual`.
  RowProduct(size_t depth, size_t outputs, const Epilogue& epilogue, size_t residual, DType output,
             std::span<const kernels::OutputStage::Write, 2> writers);

  /// Fills in the step's `kernel`, `workspace` and `run`, for one output or more.
  virtual Step plan(size_t rows, std::span<const Shape> inputs,
                    const kernels::OutputStage& stage) const = 0;

  size_t outputs() const { return outputs_; }
  const void* residual(const Buffers& buffers) const {
    return buffers.inputs.size() > residual_ ? buffers.inputs[residual_] : nullptr;
  }

 private:
  size_t depth_;
  size_t outputs_;
  size_t residual_;
  std::vector<float> offsets_;
  kernels::OutputStage stages_[2];
};

}  // namespace lowbit::ops
