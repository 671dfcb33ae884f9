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
  const DefaultFloatMode mode;
  const auto low = std::bit_cast<float>(range.low);
  const auto high = std::bit_cast<float>(range.high);
  const float scale = high == low ? 1.0F : (high - low) / 255.0F;
  const float zero_point = -low / scale;
  return {DType::u8, scale,
          zero_point > 0 ? static_cast<int32_t>(std::rint(std::min(zero_point, 255.0F))) : 0};
}

class DynamicQuantize final : public Prepared {
 public:
  explicit DynamicQuantize(const kernels::Table& table) : table_(table) {}

  Step reshape(std::span<const Shape> inputs) const override {
    const auto count = static_cast<size_t>(element_count(inputs[0]));
    return {.output_shape = inputs[0],
            .kernel = text("dynamic-quantize/", table_.isa),
            .workspace = kWorkspace,
            .run = [this, count](const Buffers& buffers, Executor& executor) {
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
    const std::array<float, 1 + kernels::kParamPadding> scales = {encoding.scale};
    const std::array<int32_t, 1 + kernels::kParamPadding> zero_points = {encoding.zero_point};
    const kernels::ParamRuns params = {.scales = scales.data(),
                                       .zero_points = zero_points.data(),
                                       .run = std::max(count, kernels::kLongRun)};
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

}  // namespace lowbit::ops
