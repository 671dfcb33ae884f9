#include "lowbit/operator.h"

#include <tuple>
#include <utility>

#include "api/executors.h"
#include "base/entry_point.h"
#include "base/float_mode.h"
#include "ops/copy/transpose.h"
#include "ops/step.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"
#include "tensor/strided.h"

namespace lowbit {
namespace {

// The checks build no strings unless they fail, so that a run allocates nothing.
void check_encoded(const char* name, const char* role, const Tensor& tensor,
                   const Encoding& encoding) {
  require(tensor.dtype() == encoding.type, name, ": the ", role, " is ", tensor.dtype(),
          ", but must be ", encoding.type);
  if (!tensor.is_quantized()) return;
  const QuantParams& params = tensor.quant_params();
  require(params.granularity() == Granularity::per_tensor, name, ": the ", role,
          " must be quantized per tensor");
  require(static_cast<float>(params.scale()) == encoding.scale &&
              params.zero_point() == encoding.zero_point,
          name, ": the ", role, " has scale ", params.scale(), " and zero point ",
          params.zero_point(), ", but the operator was made for ", encoding.scale, " and ",
          encoding.zero_point);
}

void check_layout(const char* name, const char* role, const Tensor& tensor, const Shape& shape) {
  require(tensor.shape() == shape, name, ": the ", role, " has shape ", tensor.shape(),
          ", but the plan is for ", shape);
  require(tensor.is_contiguous(), name, ": the ", role, " must be contiguous, but has strides ",
          tensor.strides(), " for the shape ", shape);
}

}  // namespace

const Shape& Plan::output_shape() const noexcept { return step_->output_shape; }

const std::string& Plan::kernel() const noexcept { return step_->kernel; }

size_t Plan::workspace_size(const Executor& executor) const {
  return with_context(name_, [&] {
    api::check_executor(executor);
    return step_->workspace.size(executor.threads());
  });
}

size_t Plan::workspace_alignment() const noexcept { return kAlignment; }

void Plan::run(const Tensor& input, const Tensor& output, std::span<std::byte> workspace,
               Executor& executor) const {
  const DefaultFloatMode mode;
  check_encoded(name_, "input", input, input_);
  check_layout(name_, "input", input, input_shape_);
  check_encoded(name_, "output", output, output_);
  check_layout(name_, "output", output, output_shape());
  const AddressRange read = address_range(input);
  const AddressRange written = address_range(output);
  require(!overlap(read, written), name_, ": the input and the output overlap");

  const size_t needed = workspace_size(executor);
  const auto scratch = reinterpret_cast<uintptr_t>(workspace.data());
  require(workspace.size() >= needed, name_, ": the workspace has ", workspace.size(),
          " bytes, but ", needed, " are needed with ", executor.threads(), " thread(s)");
  require(needed == 0 || scratch % kAlignment == 0, name_, ": the workspace must be aligned to ",
          kAlignment, " bytes");
  const AddressRange used = {scratch, scratch + needed};
  require(!overlap(used, read) && !overlap(used, written), name_,
          ": the workspace overlaps the input or the output");

  const void* const from = input.raw_data();
  void* const to = output.raw_data();
  step_->run({{&from, 1}, {&to, 1}, workspace.data()}, executor);
}

Tensor Plan::operator()(const Tensor& input, Executor& executor) const {
  const DefaultFloatMode mode;
  check_encoded(name_, "input", input, input_);
  const size_t scratch = workspace_size(executor);
  auto [output, workspace, source] = entry_point(name_, [&] {
    Tensor result = Tensor::empty(output_.type, output_shape());
    if (is_8_bit(output_.type)) {
      result = result.with_quant_params(QuantParams::per_tensor(output_.scale, output_.zero_point));
    }
    return std::tuple(std::move(result), AlignedBuffer(scratch),
                      input.is_contiguous() ? input : ops::row_major(input, executor));
  });
  run(source, output, {workspace.data(), workspace.size()}, executor);
  return std::move(output);
}

Operator::Operator(const char* name, std::shared_ptr<const ops::Prepared> prepared, Encoding input,
                   Encoding output)
    : name_(name), prepared_(std::move(prepared)), input_(input), output_(output) {}

Plan Operator::reshape(const Shape& input_shape) const {
  const DefaultFloatMode mode;
  return entry_point(name_, [&] {
    storage_size(input_.type, element_count(input_shape));  // Refuses a shape that no tensor has.
    Plan plan;
    plan.name_ = name_;
    plan.prepared_ = prepared_;
    plan.step_ = std::make_shared<ops::Step>(prepared_->reshape({&input_shape, 1}));
    plan.input_shape_ = input_shape;
    plan.input_ = input_;
    plan.output_ = output_;
    return plan;
  });
}

Tensor Operator::operator()(const Tensor& input, Executor& executor) const {
  return reshape(input.shape())(input, executor);
}

}  // namespace lowbit
