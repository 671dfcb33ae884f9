// Each channel's plane goes through the channel affine kernel as rows of a fixed width, in which
// every column has that channel's scale and bias.
#include "ops/plane_affine.h"

#include <algorithm>

#include "base/parallel.h"
#include "kernels/affine/affine.h"
#include "ops/element_types.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

using kernels::kAffineTile;

constexpr size_t kWidth = 4 * kAffineTile;
constexpr size_t kGrain = 256 * kWidth;

class PlaneAffine final : public Prepared {
 public:
  PlaneAffine(std::span<const float> scale, std::span<const float> bias, size_t trailing_axes,
              const ChannelAffineOptions& options, const kernels::Table& table)
      : options_(options),
        table_(table),
        channels_(scale.size()),
        trailing_axes_(trailing_axes),
        weights_(checked_mul(channels_, 2 * kWidth * sizeof(float))) {
    check_vector_float(options.type);
    check_bounds({options.min, options.max});
    float* next = weights_.as<float>();
    for (size_t channel = 0; channel < channels_; ++channel) {
      for (size_t column = 0; column < kWidth; column += kAffineTile) {
        next = std::fill_n(next, kAffineTile, scale[channel]);
        next = std::fill_n(next, kAffineTile, bias[channel]);
      }
    }
  }

  Step reshape(std::span<const Shape> inputs) const override {
    const Shape& shape = inputs[0];
    require(shape.size() > trailing_axes_ &&
                shape[shape.size() - 1 - trailing_axes_] == static_cast<int64_t>(channels_),
            "the input has shape ", shape, ", but must have ", channels_, " channels");
    const auto count = static_cast<size_t>(element_count(shape));
    const auto plane = static_cast<size_t>(element_count(std::span(shape).last(trailing_axes_)));
    const auto run = [this, count, plane](const Buffers& buffers, Executor& executor) {
      parallel_ranges(executor, count, kGrain, [&](size_t first, size_t end, int /*thread*/) {
        while (first < end) {
          const size_t left = std::min(end, (first / plane + 1) * plane) - first;
          const size_t columns = std::min(left, kWidth);
          apply(buffers, first, left / columns, columns, first / plane % channels_);
          first += left / columns * columns;
        }
      });
    };
    return {.output_shape = shape,
            .kernel = text("plane-affine/", table_.isa),
            .operations = 2 * static_cast<double>(count),
            .run = run};
  }

 private:
  void apply(const Buffers& buffers, size_t first, size_t rows, size_t columns,
             size_t channel) const {
    const size_t offset = first * element_size(options_.type);
    table_.affine.rows[options_.type](
        {.input = static_cast<const std::byte*>(buffers.inputs[0]) + offset,
         .output = static_cast<std::byte*>(buffers.outputs[0]) + offset,
         .input_stride = kWidth,
         .output_stride = kWidth,
         .rows = rows,
         .columns = columns,
         .weights = weights_.as<float>() + channel * 2 * kWidth,
         .low = options_.min,
         .high = options_.max});
  }

  ChannelAffineOptions options_;
  const kernels::Table& table_;
  size_t channels_;
  size_t trailing_axes_;
  AlignedBuffer weights_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_plane_affine(std::span<const float> scale,
                                               std::span<const float> bias, size_t trailing_axes,
                                               const ChannelAffineOptions& options,
                                               const kernels::Table& table) {
  return std::make_unique<PlaneAffine>(scale, bias, trailing_axes, options, table);
}

}  // namespace lowbit::ops
