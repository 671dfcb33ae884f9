// Each channel's plane goes through the channel affine kernel as rows of a fixed width, in which
// every column has that channel's constants.
#include "ops/elementwise/plane_affine.h"

#include <algorithm>

#include "base/parallel.h"
#include "kernels/affine/affine.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

using kernels::kAffineTile;

constexpr size_t kWidth = 4 * kAffineTile;
constexpr size_t kPlaneGrain = 256 * kWidth;

class PlaneAffine final : public Prepared {
 public:
  PlaneAffine(const ChannelConstants& constants, size_t trailing_axes, Bounds bounds,
              const kernels::Table& table)
      : bounds_(bounds),
        table_(table),
        channels_(constants.size()),
        trailing_axes_(trailing_axes),
        weights_(checked_mul(channels_, 3 * kWidth * sizeof(float))) {
    check_bounds(bounds);
    float* next = weights_.as<float>();
    for (size_t channel = 0; channel < channels_; ++channel) {
      for (size_t column = 0; column < kWidth; column += kAffineTile) {
        for (const std::vector<float>* list :
             {&constants.offset, &constants.scale, &constants.shift}) {
          next = std::fill_n(next, kAffineTile, (*list)[channel]);
        }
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
      parallel_ranges(executor, count, kPlaneGrain, [&](size_t first, size_t end, int /*thread*/) {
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
    table_.affine.unfused({.input = static_cast<const float*>(buffers.inputs[0]) + first,
                           .output = static_cast<float*>(buffers.outputs[0]) + first,
                           .input_stride = kWidth,
                           .output_stride = kWidth,
                           .rows = rows,
                           .columns = columns,
                           .weights = weights_.as<float>() + channel * 3 * kWidth,
                           .low = bounds_.min,
                           .high = bounds_.max});
  }

  Bounds bounds_;
  const kernels::Table& table_;
  size_t channels_;
  size_t trailing_axes_;
  AlignedBuffer weights_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_plane_affine(const ChannelConstants& constants,
                                               size_t trailing_axes, Bounds bounds,
                                               const kernels::Table& table) {
  return std::make_unique<PlaneAffine>(constants.completed(), trailing_axes, bounds, table);
}

}  // namespace lowbit::ops
