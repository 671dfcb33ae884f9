#include "ops/matmul/row_product.h"

#include "base/memory_account.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {

RowProduct::RowProduct(size_t depth, size_t outputs, const Epilogue& epilogue, size_t residual,
                       DType output, std::span<const kernels::OutputStage::Write, 2> writers)
    : depth_(depth), outputs_(outputs), residual_(residual) {
  check_memory(outputs, sizeof(float));
  // Adding -0 changes nothing, not even the sign of a zero.
  offsets_.assign(outputs + kernels::kChannelSlack, -0.0F);
  check_bounds(epilogue.bounds);
  check_bounds(epilogue.sum_bounds);
  if (epilogue.bias) {
    require(static_cast<size_t>(epilogue.bias->size()) == outputs, "the bias has shape ",
            epilogue.bias->shape(), ", but there are ", outputs, " output channels");
    cast_elements(*epilogue.bias, DType::f32, offsets_.data());
  }
  for (size_t variant = 0; variant < writers.size(); ++variant) {
    stages_[variant] = {
        .write = writers[variant],
        .element_size = element_size(output),
        .offsets = offsets_.data(),
        .min = epilogue.bounds.min,
        .max = epilogue.bounds.max,
        .residual = {.min = epilogue.sum_bounds.min, .max = epilogue.sum_bounds.max}};
  }
}

Step RowProduct::reshape(std::span<const Shape> inputs) const {
  Shape shape = inputs[0];
  require(!shape.empty() && static_cast<size_t>(shape.back()) == depth_, "the input has shape ",
          shape, ", but the weights expect its last axis to be ", depth_);
  shape.back() = static_cast<int64_t>(outputs_);
  const bool has_residual = inputs.size() > residual_;
  if (has_residual) {
    require(inputs[residual_] == shape, "the residual has shape ", inputs[residual_],
            ", but the output ", shape);
  }
  const auto results = static_cast<size_t>(element_count(shape));
  Step step = results > 0 ? plan(results / outputs_, inputs, stages_[has_residual ? 1 : 0])
                          : Step{.kernel = "empty", .run = [](const Buffers&, Executor&) {}};
  step.output_shape = std::move(shape);
  step.operations = 2.0 * static_cast<double>(results) * static_cast<double>(depth_);
  return step;
}

}  // namespace lowbit::ops
