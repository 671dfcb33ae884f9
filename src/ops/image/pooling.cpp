// Kernels never see padding. Each output row is cut into runs of windows that have the same taps
// inside the input: a long one in the middle, and single windows at the borders.
#include "ops/image/pooling.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/parallel.h"
#include "kernels/pooling/pooling.h"
#include "ops/element_types.h"
#include "ops/image/pool_spans.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

/// The least work, in window cells, that is worth a task of its own.
constexpr double kGrain = 65536;
/// The most 8-bit values whose sum is sure to fit 32 bits.
constexpr int64_t kMostQuantizedTaps = int64_t{1} << 23;

/// Pools a run whose windows have `padded_taps` cells inside the input or its padding.
using RunFunction = std::function<void(const kernels::PoolRun&, double padded_taps)>;

class Pool final : public Prepared {
 public:
  Pool(std::string name, Window window, DType type, RunFunction function)
      : name_(std::move(name)),
        window_(std::move(window)),
        element_bytes_(element_size(type)),
        function_(std::move(function)) {}

  Step reshape(std::span<const Shape> inputs) const override {
    const WindowGeometry geometry = resolve_window(window_, inputs[0]);
    Step step = {.output_shape = geometry.output_shape(geometry.channels), .kernel = name_};
    const int64_t outputs = element_count(step.output_shape);
    step.operations = static_cast<double>(outputs);
    for (const int64_t size : window_.kernel) step.operations *= static_cast<double>(size);
    const int64_t pixels = outputs > 0 ? outputs / geometry.channels : 0;
    const double grain = kGrain * static_cast<double>(pixels) / std::max(step.operations, 1.0);
    step.run = [=, this](const Buffers& buffers, Executor& executor) {
      parallel_ranges(executor, static_cast<size_t>(pixels), static_cast<size_t>(grain),
                      [&](size_t begin, size_t end, int /*thread*/) {
                        pool_pixels(geometry, buffers, static_cast<int64_t>(begin),
                                    static_cast<int64_t>(end));
                      });
    };
    return step;
  }

 private:
  void pool_pixels(const WindowGeometry& geometry, const Buffers& buffers, int64_t pixel,
                   int64_t end) const {
    const auto& [batch, depth, height, width, channels, rank] = geometry;
    const auto bytes = static_cast<size_t>(channels) * element_bytes_;
    // Unsigned, since a stride that is never used may overflow.
    const auto taps = [](const PoolSpan& span, const WindowAxis& axis, int64_t cell_size) {
      return kernels::PoolTaps{static_cast<size_t>(span.taps),
                               static_cast<size_t>(axis.dilation) * static_cast<size_t>(cell_size)};
    };
    while (pixel < end) {
      const int64_t row = pixel / width.output;
      const int64_t plane = row / height.output;
      const PoolSpan z = span_at(depth, plane % depth.output);
      const PoolSpan y = span_at(height, row % height.output);
      const int64_t input_row =
          (plane / depth.output * depth.input + z.first_cell) * height.input + y.first_cell;
      for (int64_t column = pixel % width.output; column < width.output && pixel < end;) {
        const PoolSpan x = span_at(width, column);
        const int64_t count = std::min(x.windows, end - pixel);
        const kernels::PoolRun run = {
            .input = static_cast<const std::byte*>(buffers.inputs[0]) +
                     static_cast<size_t>(input_row * width.input + x.first_cell) * bytes,
            .output =
                static_cast<std::byte*>(buffers.outputs[0]) + static_cast<size_t>(pixel) * bytes,
            .pixels = static_cast<size_t>(count),
            .channels = static_cast<size_t>(channels),
            .window_stride = static_cast<size_t>(width.stride) * static_cast<size_t>(channels),
            .depth = taps(z, depth, height.input * width.input * channels),
            .height = taps(y, height, width.input * channels),
            .width = taps(x, width, channels)};
        function_(run, static_cast<double>(z.padded_taps) * static_cast<double>(y.padded_taps) *
                           static_cast<double>(x.padded_taps));
        column += count;
        pixel += count;
      }
    }
  }

  std::string name_;
  Window window_;
  size_t element_bytes_;
  RunFunction function_;
};

/// Whether a window's sum passes through so many roundings that f32 may stray by 3e-6.
bool needs_wide_sums(const Window& window) {
  constexpr int64_t kLongestChain = 48;
  const int64_t width = window.kernel.back();
  return element_count(window.kernel) / width > kLongestChain - width;
}

void check_quantized_taps(const Window& window) {
  if (element_count(window.kernel) <= kMostQuantizedTaps) return;
  fail(ErrorCode::unsupported, "the 8-bit window ", window.kernel, " has more than ",
       kMostQuantizedTaps, " cells");
}

}  // namespace

std::unique_ptr<Prepared> prepare_max_pool(const MaxPoolSpec& spec, const kernels::Table& table) {
  check_window(spec.window);
  check_compute_type(spec.type);
  return std::make_unique<Pool>(text("max-pool/", table.isa), spec.window, spec.type,
                                [kernel = table.pooling.max[spec.type]](const kernels::PoolRun& run,
                                                                        double) { kernel(run); });
}

std::unique_ptr<Prepared> prepare_average_pool(const AveragePoolSpec& spec,
                                               const kernels::Table& table) {
  check_window(spec.window);
  check_compute_type(spec.input.type);
  check_like_encodings(spec.input, spec.output);
  const bool quantized = is_8_bit(spec.input.type);
  if (quantized) check_quantized_taps(spec.window);
  auto* const kernel = !quantized && needs_wide_sums(spec.window)
                           ? table.pooling.wide_average
                           : table.pooling.average[spec.input.type];
  const auto average = [spec, quantized, kernel,
                        range = quantized ? byte_range(spec.output) : kernels::ByteRange{}](
                           const kernels::PoolRun& run, double padded_taps) {
    const size_t taps = run.depth.count * run.height.count * run.width.count;
    const double divisor =
        std::max(spec.count_include_pad ? padded_taps : static_cast<double>(taps), 1.0);
    kernels::AverageParams params = {.divisor = divisor, .output = range};
    if (quantized) {
      params.offset = static_cast<int32_t>(taps) * spec.input.zero_point;
      params.factor = mean_factor(spec.input, spec.output, divisor);
    }
    kernel(run, params);
  };
  return std::make_unique<Pool>(text("average-pool/", table.isa), spec.window, spec.input.type,
                                average);
}

}  // namespace lowbit::ops
