// Pooling over regions of interest. The output is [region, bin row, bin column, channel].
#include <limits>

#include "base/parallel.h"
#include "ops/image/sampling.h"
#include "ops/image/taps.h"

namespace lowbit::ops {
namespace {

/// Bounds the time that a damaged region can take.
constexpr float kFarthest = 0x1p20F;
constexpr int64_t kMostSamples = 1024;
constexpr float kLowest = -std::numeric_limits<float>::infinity();

/// What both operators share.
template <typename T>
struct Regions {
  RegionBins bins;
  Shape image;
  size_t count;
  size_t columns;  // Of the list of regions, which end in the corners.

  Regions(const RegionBins& given, std::span<const Shape> inputs, int64_t list_columns)
      : bins(given), image(inputs[0]), columns(static_cast<size_t>(list_columns)) {
    require(image.size() == 4, "the input has rank ", image.size(), ", but must have rank 4");
    require(image[1] > 0 && image[2] > 0, "the input has no pixels to sample");
    require(inputs[1].size() == 2 && inputs[1][1] == list_columns, "the regions have shape ",
            inputs[1], ", but must have ", list_columns, " columns");
    count = static_cast<size_t>(inputs[1][0]);
  }

  size_t channels() const { return static_cast<size_t>(image[3]); }
  Shape output_shape() const {
    return {static_cast<int64_t>(count), bins.height, bins.width, image[3]};
  }

  /// Corner `i` is x1, y1, x2 or y2, in pixels of the image.
  T corner(const Buffers& buffers, size_t region, size_t i) const {
    return static_cast<const T*>(buffers.inputs[1])[(region + 1) * columns - 4 + i] * bins.scale;
  }

  void check(const Buffers& buffers, size_t region, double item) const {
    require(item >= 0 && item < static_cast<double>(image[0]), "region ", region,
            " has the batch index ", item, ", but the batch is ", image[0]);
    for (size_t i = 0; i < 4; ++i) {
      require(std::abs(corner(buffers, region, i)) <= kFarthest, "region ", region,
              " has a corner at ", corner(buffers, region, i), ", far outside the image");
    }
  }

  const T* item(const Buffers& buffers, int64_t index) const {
    return static_cast<const T*>(buffers.inputs[0]) + index * image[1] * image[2] * image[3];
  }

  /// Calls `body(region, row, column, output pixel, thread)`.
  template <typename Body>
  void for_each_bin(const Buffers& buffers, Executor& executor, const Body& body) const {
    const auto height = static_cast<size_t>(bins.height);
    parallel_ranges(executor, count * height, 4, [&](size_t row, size_t end, int thread) {
      T* to =
          static_cast<T*>(buffers.outputs[0]) + row * static_cast<size_t>(bins.width) * channels();
      for (; row < end; ++row) {
        for (int64_t column = 0; column < bins.width; ++column, to += channels()) {
          body(row / height, static_cast<int64_t>(row % height), column, to, thread);
        }
      }
    });
  }
};

template <typename T>
void raise_to(T* maxima, const T* values, size_t count, T weight) {
  for (size_t c = 0; c < count; ++c) {
    const T value = values[c] * weight;
    if (value > maxima[c] || std::isnan(value)) maxima[c] = value;
  }
}

template <typename T>
class RoiAlign {
 public:
  RoiAlign(const RoiAlignSpec& spec, Regions<T> regions, const kernels::Table& table)
      : spec_(spec), regions_(std::move(regions)), kernels_(table.blend) {
    // Samples whose number follows the bin's size lie more than half a pixel apart.
    const int64_t side = std::max(regions_.image[1], regions_.image[2]);
    room_ = static_cast<size_t>(2 * (spec.samples > 0 ? spec.samples : checked_mul(side + 4, 2)));
    workspace.per_thread = checked_mul(room_, 3 * sizeof(Tap<T>));
  }

  WorkspaceLayout workspace;

  void operator()(const Buffers& buffers, Executor& executor) const {
    const auto* items = static_cast<const int64_t*>(buffers.inputs[2]);
    for (size_t i = 0; i < regions_.count; ++i)
      regions_.check(buffers, i, static_cast<double>(items[i]));
    regions_.for_each_bin(
        buffers, executor, [&](size_t region, int64_t row, int64_t column, T* to, int thread) {
          auto* taps = reinterpret_cast<Tap<T>*>(workspace.thread_part(buffers.workspace, thread));
          const Side rows = side_of(buffers, region, 1, row, taps);
          const Side columns = side_of(buffers, region, 0, column, taps + room_);
          const T* image = regions_.item(buffers, items[region]);
          spec_.is_max ? maximum(image, rows, columns, to)
                       : average(image, rows, columns, to, taps + 2 * room_);
        });
  }

 private:
  // Two taps for each sample along one side of a bin, but for those outside the image.
  struct Side {
    std::span<const Tap<T>> taps;
    int64_t samples;

    bool is_whole() const { return samples > 0 && std::ssize(taps) == 2 * samples; }
  };

  Side side_of(const Buffers& buffers, size_t region, size_t is_y, int64_t bin,
               Tap<T>* taps) const {
    const int64_t length = regions_.image[2 - is_y];
    const int64_t stride = regions_.image[3] * (is_y != 0 ? regions_.image[2] : 1);
    const T shift = spec_.half_pixel ? 0.5F : 0;
    const T start = regions_.corner(buffers, region, is_y) - shift;
    const T extent = regions_.corner(buffers, region, 2 + is_y) - shift - start;
    const T size = (spec_.half_pixel ? extent : std::max(extent, T{1})) /
                   static_cast<T>(is_y != 0 ? spec_.bins.height : spec_.bins.width);
    const int64_t samples =
        spec_.samples > 0 ? spec_.samples : static_cast<int64_t>(std::ceil(size));
    size_t count = 0;
    for (int64_t i = 0; i < samples && count < room_; ++i) {
      const double part = (static_cast<double>(i) + 0.5) / static_cast<double>(samples);
      const double given = start + (static_cast<double>(bin) + part) * size;
      if (given < -1 || given > static_cast<double>(length)) continue;
      const double at = std::clamp(given, 0.0, static_cast<double>(length - 1));
      const auto low = static_cast<int64_t>(at);
      const auto fraction = static_cast<T>(at - static_cast<double>(low));
      taps[count++] = {low * stride, 1 - fraction};
      taps[count++] = {std::min(low + 1, length - 1) * stride, fraction};
    }
    return {{taps, count}, samples};
  }

  void average(const T* image, Side rows, Side columns, T* to, Tap<T>* taps) const {
    std::fill_n(to, regions_.channels(), T{0});
    if (columns.taps.empty()) return;
    for (const Tap<T> row : rows.taps) {
      taps[0] = {row.offset, row.weight / static_cast<T>(rows.samples * columns.samples)};
      const size_t count = keep_weighted_taps(taps, cross_taps(taps, 1, columns.taps));
      blend_pixels(kernels_, image, {taps, count}, to, regions_.channels(), true);
    }
  }

  // ONNX takes the largest weighted pixel, not the largest sample.
  void maximum(const T* image, Side rows, Side columns, T* to) const {
    std::fill_n(to, regions_.channels(), rows.is_whole() && columns.is_whole() ? kLowest : 0);
    for (const Tap<T> row : rows.taps) {
      for (const Tap<T> column : columns.taps) {
        raise_to(to, image + row.offset + column.offset, regions_.channels(),
                 row.weight * column.weight);
      }
    }
  }

  RoiAlignSpec spec_;
  Regions<T> regions_;
  const kernels::BlendKernels& kernels_;
  size_t room_;  // The most taps of a side.
};

template <typename T>
struct MaxRoiPool {
  Regions<T> regions;

  // The first pixel of a bin along one side, and the one after its last.
  std::pair<int64_t, int64_t> cells_of(const Buffers& buffers, size_t region, size_t is_y,
                                       int64_t bin) const {
    const T start = std::round(regions.corner(buffers, region, is_y));
    const T end = std::round(regions.corner(buffers, region, 2 + is_y));
    const T size = std::max(end - start + 1, T{1}) /
                   static_cast<T>(is_y != 0 ? regions.bins.height : regions.bins.width);
    const auto cell = [&](T offset) {
      return std::clamp<int64_t>(static_cast<int64_t>(start + offset), 0, regions.image[2 - is_y]);
    };
    return {cell(std::floor(static_cast<T>(bin) * size)),
            cell(std::ceil(static_cast<T>(bin + 1) * size))};
  }

  void operator()(const Buffers& buffers, Executor& executor) const {
    const auto* list = static_cast<const T*>(buffers.inputs[1]);
    for (size_t i = 0; i < regions.count; ++i) regions.check(buffers, i, list[i * regions.columns]);
    regions.for_each_bin(
        buffers, executor, [&](size_t region, int64_t row, int64_t column, T* to, int) {
          const auto [top, bottom] = cells_of(buffers, region, 1, row);
          const auto [left, right] = cells_of(buffers, region, 0, column);
          const T* image =
              regions.item(buffers, static_cast<int64_t>(list[region * regions.columns]));
          std::fill_n(to, regions.channels(), top < bottom && left < right ? kLowest : 0);
          for (int64_t y = top; y < bottom; ++y) {
            for (int64_t x = left; x < right; ++x) {
              raise_to(to, image + (y * regions.image[2] + x) * regions.image[3],
                       regions.channels(), T{1});
            }
          }
        });
  }
};

template <typename T>
Step aligning_step(const RoiAlignSpec& spec, std::span<const Shape> inputs,
                   const kernels::Table& table) {
  const Regions<T> regions(spec.bins, inputs, 4);
  require(inputs[2] == Shape{inputs[1][0]}, "the batch indices have shape ", inputs[2],
          ", but there are ", regions.count, " regions");
  const RoiAlign<T> run(spec, regions, table);
  return {.output_shape = regions.output_shape(),
          .kernel = text("blend/", std::is_same_v<T, float> ? table.isa : "loop"),
          .workspace = run.workspace,
          .run = run};
}

template <typename T>
Step pooling_step(const RegionBins& bins, std::span<const Shape> inputs) {
  const Regions<T> regions(bins, inputs, 5);
  return {
      .output_shape = regions.output_shape(), .kernel = "pool/loop", .run = MaxRoiPool<T>{regions}};
}

}  // namespace

Step roi_align_step(DType type, const RoiAlignSpec& spec, std::span<const Shape> inputs,
                    const kernels::Table& table) {
  require(spec.samples >= 0 && spec.samples <= kMostSamples, "the sampling ratio is ", spec.samples,
          ", but must be from 0 to ", kMostSamples);
  return (type == DType::f64 ? aligning_step<double> : aligning_step<float>)(spec, inputs, table);
}

Step max_roi_pool_step(DType type, const RegionBins& bins, std::span<const Shape> inputs) {
  return (type == DType::f64 ? pooling_step<double> : pooling_step<float>)(bins, inputs);
}

}  // namespace lowbit::ops
