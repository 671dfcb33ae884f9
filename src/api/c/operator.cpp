#include <optional>
#include <variant>

#include "api/c/handles.h"
#include "api/c/operator_options.h"
#include "api/c/status.h"

using namespace lowbit;
using namespace lowbit::capi;

struct lowbit_operator {
  std::variant<Convolution, MatMul, Reduction, ChannelAffine> kind;
};

struct lowbit_plan {
  Plan plan;
};

namespace {

/// The handle's operator; throws unless it is a `Base`, which `description` names.
template <typename Base = Operator>
const Base& operator_of(const lowbit_operator* handle, const char* description = "") {
  return std::visit(
      [&]<typename Kind>(const Kind& op) -> const Base& {
        if constexpr (std::is_base_of_v<Base, Kind>) {
          return op;  // NOLINT(bugprone-return-const-ref-from-parameter): it lives in the handle.
        } else {
          fail(ErrorCode::invalid_argument, "op is not ", description);
        }
      },
      non_null(handle, "op").kind);
}

template <typename Product, typename Options>
lowbit_status create_product(const char* function, const lowbit_tensor* weights,
                             const lowbit_tensor* bias, const Options* options,
                             lowbit_operator** op) {
  return create(function, op, [&] {
    return Product(tensor_of(weights, "weights"), optional_tensor(bias),
                   options_from(read_struct(options, "options")));
  });
}

}  // namespace

lowbit_status lowbit_convolution_create(const lowbit_tensor* weights, const lowbit_tensor* bias,
                                        const lowbit_convolution_options* options,
                                        lowbit_operator** op) {
  return create_product<Convolution>(__func__, weights, bias, options, op);
}

lowbit_status lowbit_matmul_create(const lowbit_tensor* weights, const lowbit_tensor* bias,
                                   const lowbit_matmul_options* options, lowbit_operator** op) {
  return create_product<MatMul>(__func__, weights, bias, options, op);
}

lowbit_status lowbit_reduction_create(lowbit_reduce function,
                                      const lowbit_reduction_options* options,
                                      lowbit_operator** op) {
  return create(__func__, op, [&] {
    return Reduction(reduce_from(function), options_from(read_struct(options, "options")));
  });
}

lowbit_status lowbit_channel_affine_create(const lowbit_tensor* scale, const lowbit_tensor* bias,
                                           const lowbit_channel_affine_options* options,
                                           lowbit_operator** op) {
  return create(__func__, op, [&] {
    return ChannelAffine(tensor_of(scale, "scale"), tensor_of(bias, "bias"),
                         options_from(read_struct(options, "options")));
  });
}

void lowbit_operator_destroy(lowbit_operator* op) { delete op; }

lowbit_status lowbit_operator_run(const lowbit_operator* op, const lowbit_tensor* input,
                                  lowbit_executor* executor, lowbit_tensor** output) {
  return create(__func__, output,
                [&] { return operator_of(op)(tensor_of(input, "input"), executor_of(executor)); });
}

lowbit_status lowbit_operator_unpack(const lowbit_operator* op, lowbit_tensor** weights) {
  return create(__func__, weights, [&] {
    return operator_of<WeightedOperator>(op, "a convolution or a product").unpack();
  });
}

lowbit_status lowbit_channel_affine_run(const lowbit_operator* op, const lowbit_tensor* input,
                                        lowbit_tensor* output, lowbit_executor* executor) {
  return guarded(__func__, [&] {
    operator_of<ChannelAffine>(op, "a channel affine")
        .run(tensor_of(input, "input"), tensor_of(output, "output"), executor_of(executor));
  });
}

lowbit_status lowbit_plan_create(const lowbit_operator* op, const int64_t* input_shape, size_t rank,
                                 lowbit_plan** plan) {
  return create(__func__, plan, [&] {
    return operator_of(op).reshape(vector_of(input_shape, rank, "input_shape"));
  });
}

void lowbit_plan_destroy(lowbit_plan* plan) { delete plan; }

lowbit_status lowbit_plan_get_info(const lowbit_plan* plan, const lowbit_executor* executor,
                                   lowbit_plan_info* info) {
  return guarded(__func__, [&] {
    const Plan& held = non_null(plan, "plan").plan;
    write_struct({.output_type = type_from(held.output_type()),
                  .workspace_alignment = static_cast<uint32_t>(held.workspace_alignment()),
                  .workspace_size = held.workspace_size(executor_of(executor)),
                  .output_rank = held.output_shape().size(),
                  .output_shape = held.output_shape().data(),
                  .kernel = held.kernel().c_str()},
                 info, "info");
  });
}

lowbit_status lowbit_plan_run(const lowbit_plan* plan, const lowbit_tensor* input,
                              lowbit_tensor* output, void* workspace, size_t workspace_size,
                              lowbit_executor* executor) {
  return guarded(__func__, [&] {
    non_null(plan, "plan")
        .plan.run(tensor_of(input, "input"), tensor_of(output, "output"),
                  span_of(static_cast<std::byte*>(workspace), workspace_size, "workspace"),
                  executor_of(executor));
  });
}
