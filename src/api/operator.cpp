#include "lowbit/operator.h"

#include <array>
#include <utility>

#include "api/executors.h"
#include "api/spaced_rows.h"
#include "api/spare_workspace.h"
#include "base/entry_point.h"
#include "base/float_mode.h"
#include "ops/copy/transpose.h"
#include "ops/quantize/row_params.h"
#include "ops/step.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"
#include "tensor/strided.h"

namespace lowbit {
namespace {

// The checks build no strings unless they fail, so that a run allocates nothing.
void check_element_type(const char* name, const char* role, const Tensor& tensor, DType type) {
  require(tensor.dtype() == type, name, ": the ", role, " is ", tensor.dtype(), ", but must be ",
          type);
}

void check_encoded(const char* name, const char* role, const Tensor& tensor,
                   const Encoding& encoding) {
  check_element_type(name, role, tensor, encoding.type);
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
  require(api::has_whole_rows(tensor), name, ": the ", role,
          " must be contiguous along its last axis, but has strides ", tensor.strides(),
          " for the shape ", shape);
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

void Plan::check_input(const Tensor& input) const {
  if (!scale_per_call_) return check_encoded(name_, "input", input, input_);
  check_element_type(name_, "input", input, input_.type);
  require(input.is_quantized(), name_,
          ": the input must be a quantized tensor, since each call gives its scale");
}

void Plan::run(const Tensor& input, const Tensor& output, Executor& executor) const {
  run(input, output, {}, executor);
}

void Plan::run(const Tensor& input, const Tensor& output, std::span<std::byte> workspace,
               Executor& executor) const {
  const DefaultFloatMode mode;
  check_input(input);
  check_layout(name_, "input", input, input_shape_);
  check_encoded(name_, "output", output, output_);
  check_layout(name_, "output", output, output_shape());
  const bool gathers = !input.is_contiguous();
  const bool scatters = !output.is_contiguous();
  require(!scatters || api::has_distinct_rows(output), name_,
          ": the output's rows overlap each other");
  const AddressRange read = address_range(input);
  const AddressRange written = address_range(output);
  // Once either is copied, the whole input is read before the output is written.
  require(gathers || scatters || !overlap(read, written), name_,
          ": the input and the output overlap");

  const size_t needed = workspace_size(executor);
  if (!workspace.empty()) {
    const auto scratch = reinterpret_cast<uintptr_t>(workspace.data());
    require(workspace.size() >= needed, name_, ": the workspace has ", workspace.size(),
            " bytes, but ", needed, " are needed with ", executor.threads(), " thread(s)");
    require(needed == 0 || scratch % kAlignment == 0, name_, ": the workspace must be aligned to ",
            kAlignment, " bytes");
    const AddressRange used = {scratch, scratch + needed};
    require(!overlap(used, read) && !overlap(used, written), name_,
            ": the workspace overlaps the input or the output");
  }

  const ops::RowParams params = scale_per_call_
                                    ? with_context(name_, [&] { return ops::RowParams(input); })
                                    : ops::RowParams();
  const size_t input_room = gathers ? round_up(input.byte_size(), kAlignment) : 0;
  const size_t output_room = scatters ? round_up(output.byte_size(), kAlignment) : 0;
  const api::SpareWorkspace spare = entry_point(name_, [&] {
    return api::SpareWorkspace(
        checked_add(checked_add(input_room, output_room), workspace.empty() ? needed : 0));
  });
  if (gathers) api::gather_rows(input, spare.data(), executor);
  const std::array<const void*, 2> from = {gathers ? spare.data() : input.raw_data(), &params};
  void* const to = scatters ? spare.data() + input_room : output.raw_data();
  step_->run({std::span(from).first(scale_per_call_ ? 2 : 1),
              {&to, 1},
              workspace.empty() ? spare.data() + input_room + output_room : workspace.data()},
             executor);
  if (scatters) api::scatter_rows(spare.data() + input_room, output, executor);
}

Tensor Plan::operator()(const Tensor& input, Executor& executor) const {
  const DefaultFloatMode mode;
  check_input(input);
  auto [output, source] = entry_point(name_, [&] {
    api::check_executor(executor);
    Tensor result = Tensor::empty(output_.type, output_shape());
    if (is_8_bit(output_.type)) {
      result = result.with_quant_params(QuantParams::per_tensor(output_.scale, output_.zero_point));
    }
    if (input.is_contiguous()) return std::pair(std::move(result), input);
    const Tensor copy = ops::row_major(input, executor);
    return std::pair(std::move(result),
                     scale_per_call_ ? copy.with_quant_params(input.quant_params()) : copy);
  });
  run(source, output, executor);
  return std::move(output);
}

Operator::Operator(const char* name, std::shared_ptr<const ops::Prepared> prepared, Encoding input,
                   Encoding output, bool scale_per_call)
    : name_(name),
      prepared_(std::move(prepared)),
      input_(input),
      output_(output),
      scale_per_call_(scale_per_call) {}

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
    plan.scale_per_call_ = scale_per_call_;
    return plan;
  });
}

Tensor Operator::operator()(const Tensor& input, Executor& executor) const {
  return reshape(input.shape())(input, executor);
}

}  // namespace lowbit
