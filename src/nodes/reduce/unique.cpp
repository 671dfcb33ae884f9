#include "ops/reduce/unique.h"

#include "nodes/direct.h"
#include "nodes/reduce/reduce.h"

namespace lowbit::nodes {

NewOp unique_op(const TensorType& input, std::optional<int64_t> axis, bool is_sorted) {
  std::optional<Shape> shape = axis ? input.shape : Shape{kUnknown};
  if (shape) (*shape)[normalize_axis(axis.value_or(0), shape->size())] = kUnknown;
  const TensorType list = {DType::s64, Shape{kUnknown}};
  return make_op<DirectOp>(std::vector{TensorType{input.dtype, shape}, list, list, list},
                           [=](std::span<const Tensor> inputs) {
                             return ops::unique_slices(inputs[0], axis, is_sorted);
                           });
}

}  // namespace lowbit::nodes
