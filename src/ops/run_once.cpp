#include "ops/run_once.h"

namespace lowbit::ops {

Tensor run_once(const Prepared& prepared, const Tensor& input, DType output) {
  const Step step = prepared.reshape({&input.shape(), 1});
  Tensor result = Tensor::empty(output, step.output_shape);
  const AlignedBuffer workspace(step.workspace.size(1));
  const void* from = input.raw_data();
  void* to = result.raw_data();
  step.run({{&from, 1}, {&to, 1}, workspace.data()}, calling_thread());
  return result;
}

}  // namespace lowbit::ops
