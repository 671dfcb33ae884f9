// Quantize, dequantize, requantize and transpose, beside a plain copy.
#include <cstring>
#include <vector>

#include "backends.h"
#include "ops/copy/transpose.h"
#include "ops/quantize/quantize.h"
#include "tensor/dtype.h"

namespace lowbit::bench {
namespace {

using Prepare = std::function<std::unique_ptr<ops::Prepared>(const kernels::Table&)>;

Tensor filled(DType type, const Shape& shape) {
  Tensor tensor = Tensor::empty(type, shape);
  std::memset(tensor.raw_data(), 0x3C, tensor.byte_size());  // An ordinary number in every type.
  return tensor;
}

void add_step(const std::string& name, DType from, DType to, const Shape& shape,
              const Prepare& prepare) {
  add_case(text(name, "/", from, "_", to, "/", shape),
           [=](benchmark::State& state, const kernels::Table& table) {
             const auto prepared = prepare(table);
             const ops::Step step = prepared->reshape({&shape, 1});
             const Tensor input = filled(from, shape);
             const Tensor output = filled(to, shape);
             const void* const source = input.raw_data();
             void* const target = output.raw_data();
             for ([[maybe_unused]] auto _ : state) {
               step.run({{&source, 1}, {&target, 1}}, calling_thread());
             }
             state.SetBytesProcessed(state.iterations() *
                                     static_cast<int64_t>(input.byte_size() + output.byte_size()));
           });
}

void add_both_ways(const std::string& name, DType type, const Shape& shape,
                   const QuantParams& params) {
  add_step("quantize/" + name, DType::f32, type, shape, [=](const kernels::Table& table) {
    return ops::prepare_quantize({DType::f32, type, params, ops::Scaling::reciprocal}, table);
  });
  add_step("dequantize/" + name, type, DType::f32, shape, [=](const kernels::Table& table) {
    return ops::prepare_dequantize({type, DType::f32, params}, table);
  });
}

void add_per_channel(const Shape& shape, int axis) {
  const auto count = static_cast<size_t>(shape[static_cast<size_t>(axis)]);
  add_both_ways(
      text("axis", axis), DType::u8, shape,
      QuantParams::per_channel(std::vector(count, 0.01), std::vector<int64_t>(count, 3), axis));
}

bool add_conversions() {
  const Shape square = {1024, 1024};
  const Shape image = {1, 3, 224, 224};
  const auto params = QuantParams::per_tensor(0.01, 3);
  for (const DType type : {DType::u8, DType::s16, DType::s32, DType::s4}) {
    add_both_ways("tensor", type, square, params);
  }
  add_both_ways("tensor", DType::u8, image, params);
  add_per_channel(square, 0);
  add_per_channel(square, 1);
  add_per_channel({349525, 3}, 1);
  add_per_channel({455, 256, 9}, 1);
  add_per_channel({1024, 256, 4}, 1);
  add_per_channel({16384, 64}, 0);
  add_per_channel({3495, 300}, 0);
  constexpr size_t kBlocks = size_t{32} * 1024;
  for (const int axis : {0, 1}) {
    add_both_ways(text("blocks", axis), DType::s4, square,
                  QuantParams::per_block(std::vector(kBlocks, 0.01), std::vector<int64_t>(kBlocks),
                                         axis, 32));
  }
  for (const Shape& shape : {square, image}) {
    add_step("quantize/dividing", DType::f32, DType::u8, shape, [=](const kernels::Table& table) {
      return ops::prepare_quantize({DType::f32, DType::u8, params}, table);
    });
  }
  add_step("requantize", DType::u8, DType::s8, square, [=](const kernels::Table& table) {
    return ops::prepare_requantize({DType::u8, DType::s8, params, params, ops::Scaling::reciprocal},
                                   table);
  });
  return true;
}

bool add_transposes() {
  const auto add = [](const std::string& name, const Shape& shape, const std::vector<int>& order) {
    for (const DType type : {DType::u8, DType::f32}) {
      add_step("transpose/" + name, type, type, shape, [=](const kernels::Table& table) {
        return ops::prepare_transpose({type, order}, table);
      });
    }
  };
  add("copy", {1, 3, 224, 224}, {0, 1, 2, 3});
  add("to_nhwc", {1, 3, 224, 224}, {0, 2, 3, 1});
  add("to_nchw", {1, 224, 224, 3}, {0, 3, 1, 2});
  add("to_nhwc", {1, 64, 56, 56}, {0, 2, 3, 1});
  add("to_nchw", {1, 56, 56, 64}, {0, 3, 1, 2});
  add("heads", {128, 12, 32}, {1, 0, 2});
  add("matrix", {1024, 1024}, {1, 0});
  return true;
}

const bool registered = add_conversions() && add_transposes();

}  // namespace
}  // namespace lowbit::bench
