#include "ops/matmul/product.h"

#include "base/error.h"
#include "tensor/shape.h"

namespace lowbit::ops {

Step PreparedProduct::reshape(std::span<const Shape> inputs) const {
  Shape output = output_shape(inputs[0]);
  if (has_residual_ && inputs.size() > operands_) {
    require(inputs[operands_] == output, "the residual has shape ", inputs[operands_],
            ", but the output ", output);
  }
  const int64_t results = element_count(output);
  Step step = results > 0 ? plan(inputs, output)
                          : Step{.kernel = "empty", .run = [](const Buffers&, Executor&) {}};
  step.output_shape = std::move(output);
  // A product that is made of others has counted theirs.
  if (step.operations == 0) {
    step.operations = 2.0 * static_cast<double>(results) * static_cast<double>(depth_);
  }
  return step;
}

Shape PreparedProduct::output_shape(const Shape& data) const {
  return matrix_output_shape(data, static_cast<int64_t>(depth_), static_cast<int64_t>(outputs_));
}

Tensor PreparedProduct::unpack() const {
  fail(ErrorCode::unsupported, "these weights cannot be unpacked");
}

size_t PreparedProduct::rows_of(const Shape& output) const {
  return static_cast<size_t>(element_count(output)) / outputs_;
}

Shape matrix_output_shape(Shape data, int64_t depth, int64_t outputs) {
  require(!data.empty() && data.back() == depth, "the input has shape ", data,
          ", but the weights expect its last axis to be ", depth);
  data.back() = outputs;
  return data;
}

}  // namespace lowbit::ops
