#include <utility>

#include "api/c/handles.h"
#include "api/c/status.h"
#include "lowbit/quantize.h"

using namespace lowbit;
using namespace lowbit::capi;

namespace {

constexpr Choice<Granularity> kGranularities[] = {
    {LOWBIT_PER_TENSOR, Granularity::per_tensor},
    {LOWBIT_PER_CHANNEL, Granularity::per_channel},
    {LOWBIT_PER_BLOCK, Granularity::per_block},
};

QuantParams params_from(const lowbit_quantization& given) {
  const Granularity granularity =
      choose(kGranularities, given.granularity, "granularity", "lowbit_granularity");
  std::vector<double> scales = vector_of(given.scales, given.count, "scales");
  std::vector<int64_t> zero_points = given.zero_points != nullptr
                                         ? vector_of(given.zero_points, given.count, "zero_points")
                                         : std::vector<int64_t>(given.count);
  if (granularity == Granularity::per_block) {
    return QuantParams::per_block(std::move(scales), std::move(zero_points), given.axis,
                                  given.block_size);
  }
  require(given.block_size == 0, "block_size is ", given.block_size,
          ", but the granularity is not LOWBIT_PER_BLOCK");
  if (granularity == Granularity::per_channel) {
    return QuantParams::per_channel(std::move(scales), std::move(zero_points), given.axis);
  }
  require(given.count == 1, "count is ", given.count, ", but must be 1 for LOWBIT_PER_TENSOR");
  return QuantParams::per_tensor(scales[0], zero_points[0]);
}

lowbit_quantization quantization_from(const QuantParams& params) {
  return {.granularity = number_of(kGranularities, params.granularity()),
          .axis = params.axis(),
          .block_size = params.block_size(),
          .count = params.scales().size(),
          .scales = params.scales().data(),
          .zero_points = params.zero_points().data()};
}

lowbit_status convert(const char* function, decltype(quantize_into)& into,
                      const lowbit_tensor* input, const lowbit_tensor* output,
                      const lowbit_executor* executor) {
  return guarded(function, [&] {
    into(tensor_of(input, "input"), tensor_of(output, "output"), executor_of(executor));
  });
}

}  // namespace

lowbit_status lowbit_tensor_create(lowbit_type type, const int64_t* shape, size_t rank,
                                   lowbit_tensor** tensor) {
  return create(__func__, tensor, [&] {
    return Tensor::empty(dtype_from(type, "type"), vector_of(shape, rank, "shape"));
  });
}

lowbit_status lowbit_tensor_wrap(void* data, lowbit_type type, const int64_t* shape,
                                 const int64_t* strides, size_t rank, lowbit_tensor** tensor) {
  return create(__func__, tensor, [&] {
    return Tensor::wrap(data, dtype_from(type, "type"), vector_of(shape, rank, "shape"),
                        vector_of(strides, strides != nullptr ? rank : 0, "strides"));
  });
}

void lowbit_tensor_destroy(lowbit_tensor* tensor) { delete tensor; }

lowbit_status lowbit_sequence_create(lowbit_type type, lowbit_tensor* const* items, size_t count,
                                     lowbit_tensor** sequence) {
  return create(__func__, sequence, [&] {
    std::vector<Tensor> list;
    for (const lowbit_tensor* item : span_of(items, count, "items")) {
      list.push_back(tensor_of(item, "an item"));
    }
    return Tensor::sequence(dtype_from(type, "type"), std::move(list));
  });
}

lowbit_status lowbit_sequence_item(const lowbit_tensor* sequence, size_t index,
                                   lowbit_tensor** item) {
  return create(__func__, item, [&] {
    const Tensor& held = tensor_of(sequence, "sequence");
    require(held.is_sequence(), "the tensor is not a sequence");
    require(index < held.items().size(), "there is no item at index ", index, "; the sequence has ",
            held.items().size());
    return held.items()[index];
  });
}

lowbit_status lowbit_tensor_get_info(const lowbit_tensor* tensor, lowbit_tensor_info* info) {
  return guarded(__func__, [&] {
    const Tensor& held = tensor_of(tensor, "tensor");
    write_struct({.data = held.raw_data(),
                  .type = type_from(held.dtype()),
                  .is_contiguous = held.is_contiguous(),
                  .rank = held.shape().size(),
                  .shape = held.shape().data(),
                  .strides = held.strides().data(),
                  .element_count = static_cast<size_t>(held.size()),
                  .byte_size = held.byte_size(),
                  .is_sequence = held.is_sequence(),
                  .is_none = held.is_none(),
                  .item_count = held.items().size()},
                 info, "info");
  });
}

lowbit_status lowbit_tensor_get_quantization(const lowbit_tensor* tensor,
                                             lowbit_quantization* quantization) {
  return guarded(__func__, [&] {
    const Tensor& held = tensor_of(tensor, "tensor");
    write_struct(
        held.is_quantized() ? quantization_from(held.quant_params()) : lowbit_quantization{},
        quantization, "quantization");
  });
}

lowbit_status lowbit_tensor_set_quantization(lowbit_tensor* tensor,
                                             const lowbit_quantization* quantization) {
  return guarded(__func__, [&] {
    Tensor& held = non_null(tensor, "tensor").tensor;
    const lowbit_quantization given = read_struct(quantization, "quantization");
    if (given.granularity == LOWBIT_NOT_QUANTIZED) {
      require(given.scales == nullptr, "there are scales, but no granularity is set");
      held = held.int_repr();
    } else {
      held = held.with_quant_params(params_from(given));
    }
  });
}

lowbit_status lowbit_quantize(const lowbit_tensor* input, lowbit_tensor* output,
                              lowbit_executor* executor) {
  return convert(__func__, quantize_into, input, output, executor);
}

lowbit_status lowbit_dequantize(const lowbit_tensor* input, lowbit_tensor* output,
                                lowbit_executor* executor) {
  return convert(__func__, dequantize_into, input, output, executor);
}

lowbit_status lowbit_requantize(const lowbit_tensor* input, lowbit_tensor* output,
                                lowbit_executor* executor) {
  return convert(__func__, requantize_into, input, output, executor);
}
