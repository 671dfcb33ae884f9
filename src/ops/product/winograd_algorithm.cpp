// Dense 3x3 float layers by Winograd's method: transform each tile of the input, multiply by the
// transformed filters with one GEMM for each position of a tile, and transform back.
//
// It rounds differently from the direct chain, but alike on every back end: the transforms work
// lane by lane, each product is one chain over the channels, and tiles start at the image's corner
// however the work is split. The transforms would smear a NaN or an infinity over a whole tile, so
// a result that is not finite is computed again directly.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/parallel.h"
#include "kernels/winograd/winograd.h"
#include "ops/product/algorithm.h"
#include "ops/product/boxes.h"
#include "ops/product/panels.h"
#include "ops/product/winograd_filters.h"

namespace lowbit::ops {
namespace {

constexpr size_t kVectorFloats = kAlignment / sizeof(float);
constexpr size_t kMostTilePixels = 16;
// A box's transformed input shares the second-level cache with its products and the weights.
constexpr size_t kLeastBoxBytes = size_t{160} << 10;
constexpr size_t kMostBoxBytes = size_t{512} << 10;

// An odd number of cache lines, so that positions this far apart fall into different cache sets.
size_t spread_out(size_t floats) { return (ceil_div(floats, kVectorFloats) | 1) * kVectorFloats; }

WindowAxis in_tiles(WindowAxis axis, size_t tile) {
  axis.stride = static_cast<int64_t>(tile);
  axis.kernel = axis.stride + 2;
  axis.output = ceil_div(axis.output, axis.stride);
  return axis;
}

class WinogradAlgorithm final : public ConvolutionAlgorithm {
 public:
  WinogradAlgorithm(const Layer& layer, const Tensor& filters, size_t tile)
      : layer_(layer),
        gemm_(layer.table.gemm),
        transforms_(tile == 2 ? layer.table.winograd.two : layer.table.winograd.four),
        tile_(tile),
        positions_((tile + 2) * (tile + 2)),
        inputs_(layer.shape.group_inputs),
        tile_stride_(round_up(inputs_, kVectorFloats)),
        panels_({1, layer.shape.outputs(), positions_, inputs_}, 1, false, gemm_),
        direct_panels_(layer.shape, 3, false, gemm_),
        packed_(panels_.pack(transform_filters(filters, layer.shape, tile))),
        direct_packed_(direct_panels_.pack(filters)) {}

  Step reshape(const WindowGeometry& geometry) const override {
    const auto schedule = std::make_shared<Schedule>(make_schedule(geometry));
    return {.kernel = text("winograd-", tile_, "x", tile_),
            .workspace = schedule->workspace,
            .run = [this, schedule](const Buffers& buffers, Executor& executor) {
              run(*schedule, buffers, executor);
            }};
  }

  void unpack(const Tensor& filters) const override {
    direct_panels_.unpack(direct_packed_, filters);
  }

 private:
  struct Schedule {
    WindowGeometry geometry;
    Boxes boxes;  ///< Their "pixels" are tiles.
    std::vector<size_t> tile_offsets = {};
    std::vector<size_t> tap_offsets = {};
    std::vector<size_t> row_offsets = {};  ///< Of each tile within one position's input.
    size_t input_stride = 0;               ///< Floats from one position to the next.
    size_t product_stride = 0;
    WorkspaceLayout workspace = {};
  };

  /// One thread's workspace.
  struct Scratch {
    size_t* transformed_box;
    float* sums;  ///< One tile's, then its direct ones.
    float* inputs;
    float* products;
    std::byte* staging;
  };

  Schedule make_schedule(const WindowGeometry& geometry) const {
    WindowGeometry tiled = geometry;
    tiled.height = in_tiles(geometry.height, tile_);
    tiled.width = in_tiles(geometry.width, tile_);
    const size_t box_bytes = std::clamp(panels_.size() / 4, kLeastBoxBytes, kMostBoxBytes);
    const size_t tiles =
        std::max(box_bytes / (positions_ * tile_stride_ * sizeof(float)), gemm_.tile_rows);
    Schedule schedule{geometry, Boxes(tiled, layer_.arithmetic, static_cast<int64_t>(tiles),
                                      (tile_stride_ - inputs_) * sizeof(float), layer_.table)};
    schedule.tile_offsets = schedule.boxes.pixel_offsets();
    schedule.tap_offsets = schedule.boxes.tap_offsets();
    const size_t rows = schedule.boxes.most_pixels();
    for (size_t row = 0; row < rows; ++row)
      schedule.row_offsets.push_back(row * tile_stride_ * sizeof(float));
    schedule.input_stride = spread_out(rows * tile_stride_);
    schedule.product_stride = spread_out(rows * gemm_.panel_columns);
    const size_t floats =
        sums_size() + positions_ * (schedule.input_stride + schedule.product_stride);
    schedule.workspace.per_thread =
        kAlignment + floats * sizeof(float) + schedule.boxes.staging_size();
    return schedule;
  }

  size_t sums_size() const { return 2 * kMostTilePixels * gemm_.panel_columns; }

  Scratch scratch_of(const Schedule& schedule, const Buffers& buffers, int thread) const {
    std::byte* start = schedule.workspace.thread_part(buffers.workspace, thread);
    auto* sums = reinterpret_cast<float*>(start + kAlignment);
    float* inputs = sums + sums_size();
    float* products = inputs + positions_ * schedule.input_stride;
    return {reinterpret_cast<size_t*>(start), sums, inputs, products,
            reinterpret_cast<std::byte*>(products + positions_ * schedule.product_stride)};
  }

  void run(const Schedule& schedule, const Buffers& buffers, Executor& executor) const {
    for (int thread = 0; thread < executor.threads(); ++thread) {
      const Scratch scratch = scratch_of(schedule, buffers, thread);
      *scratch.transformed_box = schedule.boxes.count();
      Boxes::clear(scratch.staging);
    }
    parallel_for(executor, schedule.boxes.count() * panels_.count(), [&](size_t task, int thread) {
      const Scratch scratch = scratch_of(schedule, buffers, thread);
      const size_t index = task / panels_.count();
      const Box box = schedule.boxes[index];
      const std::byte* input = schedule.boxes.stage(index, buffers.inputs[0], scratch.staging);
      if (std::exchange(*scratch.transformed_box, index) != index) {
        transform_input(schedule, input, box.pixels(), scratch);
      }
      const size_t panel = task % panels_.count();
      multiply(schedule, panels_[panel], box.pixels(), scratch);
      for (size_t tile = 0; tile < box.pixels(); ++tile) {
        if (!transforms_.transform_output(scratch.products + tile * gemm_.panel_columns,
                                          schedule.product_stride, panels_[panel].columns,
                                          scratch.sums, gemm_.panel_columns)) {
          repair(schedule, direct_panels_[panel], input + schedule.tile_offsets[tile],
                 scratch.sums);
        }
        write_tile(schedule.geometry, buffers, box, static_cast<int64_t>(tile), panels_[panel],
                   scratch.sums);
      }
    });
  }

  void transform_input(const Schedule& schedule, const std::byte* input, size_t tiles,
                       const Scratch& scratch) const {
    const size_t row_stride = schedule.tap_offsets[tile_ + 2] / sizeof(float);
    for (size_t tile = 0; tile < tiles; ++tile) {
      transforms_.transform_input(
          reinterpret_cast<const float*>(input + schedule.tile_offsets[tile]), row_stride, inputs_,
          inputs_, scratch.inputs + tile * tile_stride_, schedule.input_stride);
    }
  }

  kernels::PanelJob job_for(const Panel& panel, const kernels::LeftRows& rows,
                            const std::byte* weights, float* sums) const {
    return {.rows = rows,
            .weights = weights,
            .vectors = panel.columns / gemm_.lanes,
            .initial_sums = layer_.arithmetic.initial_sums(),
            .kept_sums = reinterpret_cast<int32_t*>(sums),
            .upcoming = weights};
  }

  void multiply(const Schedule& schedule, const Panel& panel, size_t tiles,
                const Scratch& scratch) const {
    const kernels::Run run = {0, inputs_ * sizeof(float)};
    const size_t bytes = run.bytes * panel.columns;
    for (size_t position = 0; position < positions_; ++position) {
      const auto* inputs =
          reinterpret_cast<const std::byte*>(scratch.inputs + position * schedule.input_stride);
      const size_t start = panel.offset + position * bytes;
      kernels::PanelJob job =
          job_for(panel, {inputs, schedule.row_offsets.data(), tiles, &run, 1, inputs_},
                  packed_.data() + start, scratch.products + position * schedule.product_stride);
      panels_.prefetch_after(packed_.data(), start, bytes, job);
      gemm_.multiply_floats(job);
    }
  }

  void repair(const Schedule& schedule, const Panel& panel, const std::byte* input,
              float* sums) const {
    const auto offset_of = [&](size_t y, size_t x) {
      return schedule.tap_offsets[y * (tile_ + 2) + x];
    };
    std::array<size_t, kMostTilePixels> pixels{};
    for (size_t pixel = 0; pixel < tile_ * tile_; ++pixel)
      pixels[pixel] = offset_of(pixel / tile_, pixel % tile_);
    std::array<kernels::Run, 3> runs{};
    for (size_t y = 0; y < runs.size(); ++y)
      runs[y] = {offset_of(y, 0), direct_panels_.run_bytes()};
    float* direct = sums + sums_size() / 2;
    gemm_.multiply_floats(job_for(
        panel,
        {input, pixels.data(), tile_ * tile_, runs.data(), runs.size(), direct_panels_.steps()},
        direct_packed_.data() + panel.offset, direct));
    for (size_t i = 0; i < tile_ * tile_ * gemm_.panel_columns; ++i) {
      if (!std::isfinite(sums[i])) sums[i] = direct[i];
    }
  }

  void write_tile(const WindowGeometry& geometry, const Buffers& buffers, const Box& box,
                  int64_t tile, const Panel& panel, const float* sums) const {
    const auto size = static_cast<int64_t>(tile_);
    const int64_t top = (box.y + tile / box.columns) * size;
    const int64_t left = (box.x + tile % box.columns) * size;
    const int64_t height = geometry.height.output;
    const int64_t width = geometry.width.output;
    for (int64_t y = top; y < std::min(top + size, height);
         ++y, sums += tile_ * gemm_.panel_columns) {
      kernels::SumBlock block = layer_.output_block(
          buffers, static_cast<size_t>((box.image * height + y) * width + left),
          static_cast<size_t>(std::min(size, width - left)), panel.first_output, panel.outputs);
      block.sums = sums;
      block.sums_stride = gemm_.panel_columns;
      layer_.arithmetic.stage().write(layer_.arithmetic.stage(), block);
    }
  }

  const Layer& layer_;
  const kernels::GemmKernels& gemm_;
  const kernels::WinogradTransforms& transforms_;
  size_t tile_;
  size_t positions_;
  size_t inputs_;
  size_t tile_stride_;
  PanelLayout panels_;
  PanelLayout direct_panels_;
  AlignedBuffer packed_;
  AlignedBuffer direct_packed_;
};

// The time of a layer, in multiply-adds of the GEMM. The choice changes rounding, so these figures
// are the same on every machine.
double estimated_cost(const Layer& layer, size_t tile) {
  constexpr double kTransformCost = 44;  // For each position and channel, mostly memory traffic.
  constexpr double kWeightCost = 16;     // For each weight that streams in from beyond the cache.
  constexpr int64_t kUsualSize = 56;
  const auto tiles_along = [&](size_t axis) {
    const bool is_known = layer.image_size.size() == 2 && layer.image_size[axis] > 0;
    return static_cast<double>(
        ceil_div(is_known ? layer.image_size[axis] : kUsualSize, static_cast<int64_t>(tile)));
  };
  const double tiles = tiles_along(0) * tiles_along(1);
  const auto inputs = static_cast<double>(layer.shape.group_inputs);
  const auto outputs = static_cast<double>(layer.shape.outputs());
  const auto positions = static_cast<double>((tile + 2) * (tile + 2));
  const double transforms = tile == 1 ? 0 : tiles * (inputs + outputs) * kTransformCost;
  return positions * (std::max(tiles, 2 * kWeightCost) * inputs * outputs + transforms);
}

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> make_winograd_algorithm(const Layer& layer,
                                                              const Tensor& filters) {
  const auto all_ones = [](const std::vector<int64_t>& values) {
    return std::all_of(values.begin(), values.end(), [](int64_t value) { return value == 1; });
  };
  if (layer.arithmetic.is_integer() || layer.shape.groups != 1 ||
      layer.window.kernel != Shape{3, 3} || !all_ones(layer.window.strides) ||
      !all_ones(layer.window.dilations)) {
    return nullptr;
  }
  // The transformed filters are held beside the plain ones, so they must be few and save much.
  constexpr size_t kMostWeights = size_t{5} << 18;
  constexpr double kMostShare = 0.8;
  size_t best = 1;
  double least_cost = kMostShare * estimated_cost(layer, 1);
  for (const size_t tile : {2, 4}) {
    const size_t weights =
        (tile + 2) * (tile + 2) * layer.shape.group_inputs * layer.shape.outputs();
    if (weights > kMostWeights || estimated_cost(layer, tile) >= least_cost) continue;
    best = tile;
    least_cost = estimated_cost(layer, tile);
  }
  return best == 1 ? nullptr : std::make_unique<WinogradAlgorithm>(layer, filters, best);
}

}  // namespace lowbit::ops
