#include "ops/quantize/dynamic_quantization.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <new>

#include "base/parallel.h"
#include "kernels/dynamic/dynamic.h"
#include "kernels/quantize/quantize.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

/// The fewest elements that are worth a task of their own.
constexpr size_t kGrain = 8192;

Encoding encoding_for(kernels::RangeBits range) {
  const auto low = std::bit_cast<float>(range.low);
  const auto high = std::bit_cast<float>(range.high);
  const float scale = high == low ? 1.0F : (high - low) / 255.0F;
  const float zero_point = -low / scale;
  return {DType::u8, scale,
          zero_point > 0 ? static_cast<int32_t>(std::rint(std::min(zero_point, 255.0F))) : 0};
}

// One scale and zero point, as the kernels read them.
struct OneEncoding {
  std::array<float, 1 + kernels::kParamPadding> scales = {};
  std::array<int32_t, 1 + kernels::kParamPadding> zero_points = {};

  kernels::ParamRuns for_run(Encoding encoding, size_t count) {
    scales[0] = encoding.scale;
    zero_points[0] = encoding.zero_point;
    return {.scales = scales.data(),
            .zero_points = zero_points.data(),
            .run = std::max(count, kernels::kLongRun)};
  }
};

class DynamicQuantize final : public Prepared {
 public:
  explicit DynamicQuantize(const kernels::Table& table) : table_(table) {}

  Step reshape(std::span<const Shape> inputs) const override {
    const auto count = static_cast<size_t>(element_count(inputs[0]));
    return {.output_shape = inputs[0],
            .kernel = text("dynamic-quantize/", table_.isa),
            .workspace = kWorkspace,
            .run = [this, count](const Buffers& buffers, Executor& executor) {
              const DefaultFloatMode mode;
              quantize(buffers, count, encoding_for(find_range(buffers, count, executor)),
                       executor);
            }};
  }

 private:
  static constexpr WorkspaceLayout kWorkspace = {.per_thread = kAlignment};

  kernels::RangeBits find_range(const Buffers& buffers, size_t count, Executor& executor) const {
    const auto part = [&](int thread) {
      return reinterpret_cast<kernels::RangeBits*>(
          kWorkspace.thread_part(buffers.workspace, thread));
    };
    for (int thread = 0; thread < executor.threads(); ++thread) {
      new (part(thread)) kernels::RangeBits;
    }
    const auto* values = static_cast<const float*>(buffers.inputs[0]);
    parallel_ranges(executor, count, kGrain, [&](size_t begin, size_t end, int thread) {
      table_.dynamic.widen_range(values + begin, end - begin, *part(thread));
    });
    kernels::RangeBits range;
    for (int thread = 0; thread < executor.threads(); ++thread) {
      range = {std::max(range.low, part(thread)->low), std::max(range.high, part(thread)->high)};
    }
    return range;
  }

  void quantize(const Buffers& buffers, size_t count, Encoding encoding, Executor& executor) const {
    *static_cast<float*>(buffers.outputs[1]) = encoding.scale;
    *static_cast<uint8_t*>(buffers.outputs[2]) = static_cast<uint8_t>(encoding.zero_point);
    OneEncoding stored;
    const kernels::ParamRuns params = stored.for_run(encoding, count);
    parallel_ranges(executor, count, kGrain, [&](size_t begin, size_t end, int /*thread*/) {
      table_.quantize.quantize_dividing(static_cast<const float*>(buffers.inputs[0]) + begin,
                                        static_cast<uint8_t*>(buffers.outputs[0]) + begin,
                                        DType::u8, end - begin, params);
    });
  }

  const kernels::Table& table_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_dynamic_quantize(const kernels::Table& table) {
  return std::make_unique<DynamicQuantize>(table);
}

Shape item_scales_shape(size_t axes, Shape input) {
  require(input.size() >= axes, "the input has rank ", input.size(), ", but needs at least ", axes);
  std::fill_n(input.rbegin(), axes, 1);
  return input;
}

Step item_quantize_step(size_t axes, const Shape& input, const kernels::Table& table) {
  const auto items = static_cast<size_t>(element_count(item_scales_shape(axes, input)));
  const auto length = static_cast<size_t>(element_count(std::span(input).last(axes)));
  const auto run = [=, &table](const Buffers& buffers, Executor& executor) {
    const size_t grain = ceil_div(kGrain, std::max<size_t>(length, 1));
    parallel_ranges(executor, items, grain, [&](size_t begin, size_t end, int /*thread*/) {
      OneEncoding stored;
      for (size_t item = begin; item < end; ++item) {
        const float* values = static_cast<const float*>(buffers.inputs[0]) + item * length;
        kernels::RangeBits range;
        table.dynamic.widen_range(values, length, range);
        const Encoding encoding = encoding_for(range);
        table.quantize.quantize_dividing(values,
                                         static_cast<uint8_t*>(buffers.outputs[0]) + item * length,
                                         DType::u8, length, stored.for_run(encoding, length));
        static_cast<float*>(buffers.outputs[1])[item] = encoding.scale;
        static_cast<float*>(buffers.outputs[2])[item] =
            static_cast<float>(-encoding.zero_point) * encoding.scale;
      }
    });
  };
  return {.output_shape = input, .kernel = text("quantize-items/", table.isa), .run = run};
}

}  // namespace lowbit::ops
