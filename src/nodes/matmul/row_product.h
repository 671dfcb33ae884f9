// The nodes of ops/matmul/row_product.h: their inputs, and all that can be fused after them.
#pragma once

#include "nodes/checks.h"
#include "ops/matmul/row_product.h"

namespace lowbit::nodes {

class RowProduct : public Op, public AbsorbsClamp, public AbsorbsAddend {
 public:
  /// Those up to the residual are read in each run.
  enum Input : size_t {
    kData,
    kDataScale,
    kDataZeroPoint,
    kResidual,
    kWeights,
    kWeightScale,
    kWeightZeroPoint,
    kBias,
  };

  RowProduct(DType output, int64_t depth, int64_t channels)
      : output_(output), depth_(depth), channels_(channels) {}

  std::vector<TensorType> infer(const Node& node) const final;
  Need need(const Node& node, size_t input) const final;
  Binder prepare(const Node& node, const Values& values) const final;

  bool absorb_clamp(const Node& node, ops::Bounds bounds) final;
  bool absorb_bias(Node& node, Value& bias) final;
  bool absorb_residual(Node& node, const Node& sum, size_t addend, ops::Bounds bounds) final;

 protected:
  virtual std::unique_ptr<ops::Prepared> pack(const Node& node, const Values& values,
                                              const ops::Epilogue& epilogue) const = 0;
  int64_t channels() const { return channels_; }

 private:
  DType output_;
  int64_t depth_;
  int64_t channels_;
  ops::Bounds bounds_;
  ops::Bounds sum_bounds_;
};

}  // namespace lowbit::nodes
