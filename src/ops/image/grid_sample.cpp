#include <array>

#include "base/parallel.h"
#include "ops/copy/remap.h"
#include "ops/image/sampling.h"
#include "ops/image/taps.h"

namespace lowbit::ops {
namespace {

using Filter = GridSampleSpec::Filter;
using Outside = GridSampleSpec::Outside;

constexpr size_t kMostAxes = 3;
constexpr size_t kMostAxisTaps = 4;
constexpr size_t kGrainValues = 4096;
constexpr size_t kBatchPoints = 64;

template <typename T>
struct GridSample {
  GridSampleSpec spec;
  Shape image;
  Strides strides;
  size_t points;  // For each item of the batch.
  const kernels::BlendKernels& kernels;

  // Negative for a cell that counts as zero.
  int64_t cell_for(int64_t cell, int64_t length) const {
    if (cell >= 0 && cell < length) return cell;
    if (spec.outside == Outside::zeros) return -1;
    if (spec.outside == Outside::border || length == 1) return cell < 0 ? 0 : length - 1;
    return reflect_index(cell, length, !spec.align_corners);
  }

  double position_of(T coordinate, size_t axis) const {
    constexpr double kFar = 0x1p40;
    const auto length = static_cast<double>(image[axis]);
    const double at = spec.align_corners ? (coordinate + 1.0) / 2 * (length - 1)
                                         : ((coordinate + 1.0) * length - 1) / 2;
    return at > -kFar ? std::min(at, kFar) : -kFar;
  }

  size_t axis_taps(T coordinate, size_t axis, Tap<T>* taps) const {
    double at = position_of(coordinate, axis);
    // Round to the grid's type first, so that a position meant as a tie, such as 2.5, is exactly
    // one.
    if (spec.filter == Filter::nearest) at = std::nearbyint(static_cast<T>(at));
    const bool is_cubic = spec.filter == Filter::cubic;
    const int64_t first = static_cast<int64_t>(std::floor(at)) - (is_cubic ? 1 : 0);
    size_t count = 0;
    for (int64_t cell = first; cell < first + (is_cubic ? 4 : 2); ++cell) {
      const double distance = static_cast<double>(cell) - at;
      const double weight = is_cubic ? cubic_weight(distance, -0.75) : linear_weight(distance);
      const int64_t source = cell_for(cell, image[axis]);
      if (source >= 0 && weight != 0)
        taps[count++] = {source * strides[axis], static_cast<T>(weight)};
    }
    return count;
  }

  void sample_point(const Buffers& buffers, size_t point) const {
    const size_t rank = image.size() - 2;
    const auto channels = static_cast<size_t>(image.back());
    std::array<Tap<T>, kMostAxisTaps * kMostAxisTaps * kMostAxisTaps> taps;
    std::array<Tap<T>, kMostAxisTaps> along;
    const T* coordinates = static_cast<const T*>(buffers.inputs[1]) + point * rank;
    taps[0] = {static_cast<ptrdiff_t>(point / points) * strides[0], 1};
    size_t count = 1;
    for (size_t axis = 1; axis <= rank; ++axis) {
      const size_t found = axis_taps(coordinates[rank - axis], axis, along.data());
      count = cross_taps(taps.data(), count, {along.data(), found});
    }
    blend_pixels(kernels, static_cast<const T*>(buffers.inputs[0]), {taps.data(), count},
                 static_cast<T*>(buffers.outputs[0]) + point * channels, channels, false);
  }

  // Bilinear points of one item, in one call. Those that lack any of their four taps, as on an
  // edge, are then sampled again alone.
  void sample_batch(const Buffers& buffers, size_t first, size_t count) const {
    std::array<ptrdiff_t, 4 * kBatchPoints> offsets;
    std::array<float, 4 * kBatchPoints> weights;
    std::array<bool, kBatchPoints> is_whole;
    kernels.bilinear_taps({.grid = static_cast<const float*>(buffers.inputs[1]) + 2 * first,
                           .count = count,
                           .sizes = {image[2], image[1]},
                           .strides = {strides[2], strides[1]},
                           .aligns_corners = spec.align_corners,
                           .offsets = offsets.data(),
                           .weights = weights.data(),
                           .is_whole = is_whole.data()});
    const auto channels = static_cast<size_t>(image.back());
    kernels.pixels.f32({static_cast<const float*>(buffers.inputs[0]) +
                            static_cast<ptrdiff_t>(first / points) * strides[0],
                        offsets.data(), weights.data(), 4, count, channels,
                        static_cast<float*>(buffers.outputs[0]) + first * channels});
    for (size_t i = 0; i < count; ++i) {
      if (!is_whole[i]) sample_point(buffers, first + i);
    }
  }

  void operator()(const Buffers& buffers, Executor& executor) const {
    const bool is_bilinear = std::is_same_v<T, float> && image.size() == 4 &&
                             spec.filter == Filter::linear &&
                             std::max(image[1], image[2]) <= INT32_MAX;
    const auto sample = [&](size_t point, size_t end, int) {
      while (is_bilinear && point < end) {
        const size_t count = std::min({kBatchPoints, end - point, points - point % points});
        sample_batch(buffers, point, count);
        point += count;
      }
      for (; point < end; ++point) sample_point(buffers, point);
    };
    parallel_ranges(executor, static_cast<size_t>(image[0]) * points,
                    kGrainValues / (static_cast<size_t>(image.back()) + 16), sample);
  }
};

}  // namespace

Step grid_sample_step(DType type, const GridSampleSpec& spec, const Shape& image, const Shape& grid,
                      const kernels::Table& table) {
  if (image.size() < 3 || image.size() > kMostAxes + 2) {
    fail(ErrorCode::unsupported, "the input has rank ", image.size(), "; 3 to 5 are supported");
  }
  const size_t last = image.size() - 1;
  require(grid.size() == image.size() && grid[0] == image[0] && grid[last] == std::ssize(image) - 2,
          "a grid of shape ", grid, " does not fit an input with a batch of ", image[0], " and ",
          last - 1, " spatial axes");
  require(count_of(image, 1, last) > 0, "the input has no pixels to sample");
  Shape output = grid;
  output[last] = image[last];
  const auto step = [&]<typename T>(T, const std::string& kernel) {
    return Step{.output_shape = output,
                .kernel = kernel,
                .run = GridSample<T>{spec, image, row_major_strides(image), count_of(grid, 1, last),
                                     table.blend}};
  };
  return type == DType::f64 ? step(double{}, "blend/loop")
                            : step(float{}, text("blend/", table.isa));
}

}  // namespace lowbit::ops
