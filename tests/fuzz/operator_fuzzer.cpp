// The public operators and tensors. The first byte chooses one, and the rest its arguments; the
// sizes of a layer come first and as plain numbers, which is how seeds.py writes them.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/memory.h"
#include "base/memory_account.h"
#include "fuzz/budget.h"
#include "fuzz/choices.h"
#include "fuzz/same_bits.h"
#include "lowbit/lowbit.hpp"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"

namespace lowbit::fuzz {
namespace {

using enum DType;

int64_t wrapped_product(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

// With a workspace of exactly the size that the plan asks for.
Tensor run_planned(const Operator& op, const Tensor& input, Executor& executor,
                   double operations_per_output) {
  const Plan plan = op.reshape(input.shape());
  Tensor output = Tensor::empty(plan.output_type(), plan.output_shape());
  require(static_cast<double>(output.size()) * operations_per_output <= kMostOperations,
          "the operator would slow the fuzzer");
  if (!input.is_contiguous()) return plan(input, executor);
  if (output.rank() == 2 && output.shape()[0] % 4 == 3) {  // With gaps, and without a workspace.
    const Shape& shape = output.shape();
    output = Tensor::empty(output.dtype(), {2 * shape[0], shape[1]}).slice(0, 0, INT64_MAX, 2);
    plan.run(input, output, executor);
    return output;
  }
  const AlignedBuffer workspace(plan.workspace_size(executor));
  plan.run(input, output, {workspace.data(), workspace.size()}, executor);
  return output;
}

template <typename Op, typename Options>
Tensor run_product(Choices& choose, Options options, const Shape& weight_shape, int channel_axis,
                   int64_t channels, const Shape& input_shape, Executor& executor) {
  const DType weight_type = choose.type({s8, u8, f32, f16});
  const bool is_integer = is_8_bit(weight_type);
  options.input = choose.encoding(is_integer ? choose.type({u8, s8}) : choose.type({f32, f16}));
  options.output =
      choose.encoding(is_integer ? choose.type({u8, s8, s32, f32, f16}) : choose.type({f32, f16}));
  if (choose.flag()) options.min = -choose.scale();
  if (choose.flag()) options.max = choose.scale();
  options.plain_sums = options.output.type == s32 ? choose.flag() : choose.rarely();
  Tensor weights = choose.tensor(weight_type, choose.nearly(weight_shape));
  if (is_integer && choose.flag()) {
    weights = weights.with_quant_params(choose.params(weight_type, weights.shape(), channel_axis));
  } else if (is_integer || choose.rarely()) {
    const int64_t lengths[] = {0, 1, options.groups, channels};
    const auto length = [&] { return std::clamp<int64_t>(lengths[choose.byte() % 4], 0, 4096); };
    const int64_t scales = length();
    options.weight_scales.assign(scales, choose.scale());
    const int64_t zero_points = length();
    options.weight_zero_points.assign(zero_points, static_cast<int32_t>(choose.number_below(128)));
  }
  std::optional<Tensor> bias;
  if (choose.flag()) {
    const DType type = is_integer ? choose.type({f32, s32, f16}) : choose.type({f32, f16});
    bias = choose.tensor(type, choose.nearly({channels}));
  }
  const Op op(weights, bias, options);
  expect_same(op.unpack(), weights, "the unpacked weights");
  const Tensor input = choose.tensor(options.input.type, choose.nearly(input_shape));
  const int64_t depth = weights.size() / std::max<int64_t>(channels, 1);
  return run_planned(op, input, executor, static_cast<double>(depth));
}

Tensor convolve(Choices& choose, Executor& executor) {
  const size_t rank = choose.byte() % 5;
  ConvolutionOptions options = {.groups = choose.number()};
  const int64_t inputs = choose.number();
  const int64_t outputs = choose.number();
  const int64_t channels = wrapped_product(outputs, options.groups);
  Shape input = {choose.number()};
  Shape weights;
  options.padding.resize(2 * rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    input.push_back(choose.number());
    weights.push_back(choose.number());
    options.strides.push_back(choose.number());
    options.dilations.push_back(choose.number());
    options.padding[axis] = choose.number();
    options.padding[rank + axis] = choose.number();
  }
  input.push_back(wrapped_product(inputs, options.groups));
  for (Shape* list : {&options.strides, &options.dilations, &options.padding})
    *list = choose.nearly(*list);
  options.layout = static_cast<WeightLayout>(choose.rarely() ? choose.byte() : choose.byte() % 4);
  const Shape before[] = {
      {channels}, {channels, inputs}, {options.groups, outputs}, {options.groups}};
  const Shape after[] = {{inputs}, {}, {inputs}, {inputs, outputs}};
  const size_t layout = static_cast<size_t>(options.layout) % 4;
  weights.insert(weights.begin(), before[layout].begin(), before[layout].end());
  weights.insert(weights.end(), after[layout].begin(), after[layout].end());
  return run_product<Convolution>(choose, options, weights, 0, channels, input, executor);
}

Tensor multiply(Choices& choose, Executor& executor) {
  MatMulOptions options = {.groups = choose.number()};
  const int64_t inputs = choose.number();
  const int64_t channels = wrapped_product(choose.number(), options.groups);
  const Shape input = {choose.number(), wrapped_product(inputs, options.groups)};
  options.transposed = choose.flag();
  const Shape weights = options.transposed ? Shape{channels, inputs} : Shape{inputs, channels};
  return run_product<MatMul>(choose, options, weights, options.transposed ? 0 : 1, channels, input,
                             executor);
}

Tensor multiply_low_bits(Choices& choose, Executor& executor) {
  const int64_t inputs = choose.number();
  const int64_t channels = choose.number();
  const Shape shape = {choose.number(), inputs};
  MatMulOptions options = {.groups = choose.rarely() ? choose.number() : 1,
                           .transposed = choose.flag(),
                           .input = choose.encoding(choose.type({f32, f16, u8, s8})),
                           .output = choose.encoding(choose.type({f32, f16, f32, u8, s32})),
                           .quantize_input = choose.flag()};
  options.input_scale_per_call = is_8_bit(options.input.type) ? choose.flag() : choose.rarely();
  const DType type = choose.type({s4, u4, s8, u8, s2, u2});
  Tensor weights =
      choose.tensor(type, options.transposed ? Shape{channels, inputs} : Shape{inputs, channels});
  weights = weights.with_quant_params(choose.params(type, weights.shape(), choose.flag() ? 0 : 1));
  std::optional<Tensor> bias;
  if (choose.flag())
    bias = choose.tensor(choose.type({f32, f16, bf16, s32}), choose.nearly({channels}));
  const MatMul op(weights, bias, options);
  expect_same(op.unpack(), weights, "the unpacked weights");
  Tensor input = choose.tensor(options.input.type, choose.nearly(shape));
  if (options.input_scale_per_call) {
    input =
        input.with_quant_params(choose.params(input.dtype(), input.shape(), choose.flag() ? 0 : 1));
  }
  return run_planned(op, input, executor, static_cast<double>(inputs));
}

// Mostly numbers below `limit`; for offsets, rising ones from 0.
Tensor index_tensor(Choices& choose, const Shape& shape, int64_t limit, bool rises = false) {
  const Tensor indices = choose.tensor(s64, shape).contiguous();
  int64_t offset = 0;
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t number = choose.number_below(std::max<int64_t>(limit, 1));
    indices.data<int64_t>()[i] = rises ? std::exchange(offset, std::max(offset, number)) : number;
  }
  return choose.flag() ? indices : ops::cast_to(indices, s32);
}

Tensor reduce_bags(Choices& choose, Executor& executor) {
  const int64_t rows = choose.number();
  const int64_t columns = choose.number();
  const int64_t count = choose.byte();
  constexpr int kBits[] = {0, 8, 4, 2};
  EmbeddingBagOptions options = {.mode = static_cast<Reduce>(choose.byte() % 4),
                                 .bits = choose.rarely() ? choose.byte() : kBits[choose.byte() % 4],
                                 .include_last_offset = choose.flag(),
                                 .output = choose.type({f32, f16})};
  // Fused rows may be any bytes.
  Tensor table = choose.tensor(choose.type({f32, f16, u8}), choose.nearly({rows, columns}));
  if (options.bits != 0 && table.dtype() != u8) {
    table = pack_embeddings(table, options.bits, executor);
    if (choose.rarely()) return unpack_embeddings(table, options.bits, executor);
  }
  if (choose.flag()) options.padding_index = choose.number_below(4);
  if (choose.flag()) {
    options.remapping = index_tensor(choose, {rows}, rows);
    if (rows > 0)
      options.remapping->slice(0, 0, 1).copy_from(ops::filled(options.remapping->dtype(), {1}, -1));
  }
  const bool has_offsets = choose.flag();
  Bags bags = {index_tensor(
      choose, choose.nearly(has_offsets ? Shape{count} : Shape{count % 8, count / 8}), rows)};
  if (has_offsets)
    bags.offsets = index_tensor(choose, choose.nearly({choose.byte() % 8}), count + 1, true);
  if (choose.flag())
    bags.weights = choose.tensor(choose.type({f32, f16}), choose.nearly(bags.indices.shape()));
  const EmbeddingBag bag(table, options);
  require(static_cast<double>(bags.indices.size()) * static_cast<double>(bag.columns()) <=
              kMostOperations,
          "the operator would slow the fuzzer");
  return bag(bags, executor);
}

Tensor reduce(Choices& choose, Executor& executor) {
  const Shape shape = choose.shape();
  ReductionOptions options = {.axes = Shape(choose.byte() % 4), .keep_dims = choose.flag()};
  for (int64_t& axis : options.axes) axis = choose.number_below(5);
  options.input = choose.encoding(choose.type({f32, f16, u8, s8}));
  if (choose.flag()) options.output = choose.encoding(choose.type({options.input.type, u8, s8}));
  const Reduction op(static_cast<Reduce>(choose.rarely() ? choose.byte() : choose.byte() % 4),
                     options);
  return run_planned(op, choose.tensor(options.input.type, shape), executor, 1);
}

Tensor map_channels(Choices& choose, Executor& executor) {
  const Shape shape = choose.shape();
  ChannelAffineOptions options = {.type = choose.type({f32, f16})};
  if (choose.flag()) options.min = -choose.scale();
  if (choose.flag()) options.max = choose.scale();
  const auto vector = [&] {
    const DType type = choose.type({f32, f16});
    return choose.tensor(type, choose.nearly({shape.empty() ? 1 : shape.back()}));
  };
  const Tensor scale = vector();
  const ChannelAffine op(scale, vector(), options);
  const Tensor input = choose.tensor(options.type, shape);
  if (choose.flag()) return run_planned(op, input, executor, 1);
  Tensor output = choose.flag() ? input : choose.tensor(options.type, choose.nearly(shape));
  op.run(input, output, executor);
  return output;
}

Tensor view_of(const Tensor& tensor, Choices& choose) {
  const auto axis = static_cast<int>(choose.number_below(std::max(tensor.rank(), 1)));
  switch (choose.byte() % 6) {
    case 0:
      return tensor.select(axis, choose.number_below(4));
    case 1: {
      const Shape bounds = {choose.number_below(4), choose.number(), choose.number_below(4)};
      return tensor.slice(axis, bounds[0], bounds[1], bounds[2]);
    }
    case 2: {
      std::vector<int> order(tensor.rank());
      for (int i = 0; i < tensor.rank(); ++i) order[i] = (i + axis % 8) % tensor.rank();
      return tensor.permute(order);
    }
    case 3:
      return tensor.reshape(choose.nearly({choose.number_below(5), -1}));
    case 4:
      return tensor.contiguous();
    default:
      return tensor.clone();
  }
}

Tensor convert(Choices& choose, Executor& executor) {
  const auto real_type = [&] { return choose.type({f32, f16, bf16}); };
  const Shape shape = choose.shape();
  Tensor tensor = choose.tensor(real_type(), shape);
  for (int step = choose.byte() % 8; step >= 0; --step) {
    const int action = choose.byte() % 5;
    if (action == 0) {
      tensor = view_of(tensor, choose);
    } else if (action == 1 && tensor.is_quantized()) {
      tensor = dequantize(tensor, real_type(), executor);
    } else if (action == 2 && tensor.rank() > 0) {
      tensor.copy_from(tensor.slice(0, -1, INT64_MIN, -1));
    } else {
      const DType type = choose.type({u8, s8, u16, s16, s32, u4, s4, u2, s2});
      const QuantParams params = choose.params(type, tensor.shape(), choose.byte() % 3);
      if (action == 3) {
        const Tensor output = choose.tensor(type, tensor.shape()).with_quant_params(params);
        (tensor.is_quantized() ? requantize_into : quantize_into)(tensor, output, executor);
        tensor = output;
      } else {
        tensor = (tensor.is_quantized() ? requantize : quantize)(tensor, type, params, executor);
      }
    }
  }
  return tensor;
}

Tensor call(Choices choose, Executor& executor) {
  constexpr Tensor (*kCalls[])(Choices&, Executor&) = {
      convolve, multiply, reduce, map_channels, convert, multiply_low_bits, reduce_bags};
  const ChargeTo account(std::make_shared<MemoryAccount>(4 * kMemoryLimit));
  return kCalls[choose.byte() % std::size(kCalls)](choose, executor);
}

void check(std::span<const uint8_t> bytes) {
  static ThreadPool pool(3);
  const size_t choice =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  use_backend(choice);
  const Tensor expected = call(Choices(bytes), calling_thread());
  use_backend(choice >> 8);
  try {
    Executor& executor = (choice >> 16) % 8 == 0 ? pool : calling_thread();
    expect_same(expected, call(Choices(bytes), executor), "the result");
  } catch (const Error& error) {
    if (error.code() != ErrorCode::limit_exceeded) report(error.what());
  }
}

}  // namespace
}  // namespace lowbit::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    lowbit::fuzz::check({data, size});
  } catch (const lowbit::Error& error) {
    if (*error.what() == '\0') lowbit::fuzz::report("an error has no message");
  }
  return 0;
}
