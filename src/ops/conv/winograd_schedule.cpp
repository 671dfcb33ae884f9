#include "ops/conv/winograd_schedule.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/parallel.h"
#include "ops/conv/boxes.h"
#include "ops/conv/winograd_survey.h"

namespace lowbit::ops {
namespace {

using kernels::kStepBytes;

constexpr size_t kMostTilePixels = 16;
// A box's transformed input shares the second-level cache with its products and the weights.
constexpr size_t kLeastBoxBytes = size_t{160} << 10;
constexpr size_t kMostBoxBytes = size_t{1} << 20;
constexpr std::array<int32_t, kernels::kChannelSlack> kZeros = {};

// An odd number of cache lines, so that positions this far apart fall into different cache sets.
size_t spread_out(size_t bytes) { return (ceil_div(bytes, kAlignment) | 1) * kAlignment; }

class WinogradSchedule {
 public:
  WinogradSchedule(const Layer& layer, const WinogradWeights& weights, const DirectWeights* direct,
                   const WindowGeometry& geometry, size_t box_bytes)
      : layer_(layer),
        weights_(weights),
        direct_(direct),
        gemm_(layer.table.gemm),
        geometry_(geometry),
        tile_bytes_(round_up(weights.steps * kStepBytes, kAlignment)),
        sums_row_bytes_(gemm_.panel_columns * kStepBytes),
        // The last vector of a pixel's channels may reach past it.
        boxes_(in_tiles(geometry, weights.tile), layer.arithmetic, box_tiles(box_bytes), kAlignment,
               Boxes::Spacing::adjacent, layer.table),
        tile_offsets_(boxes_.pixel_offsets()),
        tap_offsets_(boxes_.tap_offsets()),
        input_stride_(spread_out(boxes_.most_pixels() * tile_bytes_)),
        product_stride_(spread_out(boxes_.most_pixels() * sums_row_bytes_)),
        survey_(layer, geometry, weights.tile, boxes_) {
    for (size_t row = 0; row < boxes_.most_pixels(); ++row)
      row_offsets_.push_back(row * tile_bytes_);
  }

  WorkspaceLayout workspace() const {
    return {.per_thread = kAlignment + 2 * tile_sums_bytes() +
                          weights_.positions * (input_stride_ + product_stride_) +
                          survey_.scratch_size() + boxes_.staging_size()};
  }

  void operator()(const Buffers& buffers, Executor& executor) const {
    for (int thread = 0; thread < executor.threads(); ++thread) {
      const Scratch scratch = scratch_of(buffers, thread);
      *scratch.transformed_box = boxes_.count();
      Boxes::clear(scratch.staging);
    }
    const size_t panels = weights_.panels.count();
    parallel_for(executor, boxes_.count() * panels, [&](size_t task, int thread) {
      run_task(buffers, task / panels, task % panels, scratch_of(buffers, thread));
    });
  }

 private:
  /// One thread's workspace.
  struct Scratch {
    size_t* transformed_box;
    std::byte* sums;  ///< One tile's, then its direct ones.
    std::byte* inputs;
    std::byte* products;
    std::byte* survey;
    std::byte* staging;
  };

  int64_t box_tiles(size_t wanted_bytes) const {
    const size_t box_bytes = std::clamp(wanted_bytes, kLeastBoxBytes, kMostBoxBytes);
    return static_cast<int64_t>(
        std::max(box_bytes / (weights_.positions * tile_bytes_), gemm_.tile_rows));
  }

  size_t tile_sums_bytes() const { return kMostTilePixels * sums_row_bytes_; }

  const kernels::WinogradTransforms& transforms() const {
    const kernels::WinogradKernels& kernels = layer_.arithmetic.is_integer()
                                                  ? layer_.table.integer_winograd
                                                  : layer_.table.float_winograd;
    return weights_.tile == 2 ? kernels.two : kernels.four;
  }

  Scratch scratch_of(const Buffers& buffers, int thread) const {
    std::byte* start = workspace().thread_part(buffers.workspace, thread);
    std::byte* inputs = start + kAlignment + 2 * tile_sums_bytes();
    std::byte* products = inputs + weights_.positions * input_stride_;
    std::byte* survey = products + weights_.positions * product_stride_;
    return {reinterpret_cast<size_t*>(start), start + kAlignment, inputs, products, survey,
            survey + survey_.scratch_size()};
  }

  void run_task(const Buffers& buffers, size_t box_index, size_t panel_index,
                const Scratch& scratch) const {
    const Box box = boxes_[box_index];
    const Panel panel = weights_.panels[panel_index];
    const std::byte* input = boxes_.stage(box_index, buffers.inputs[0], scratch.staging);
    if (std::exchange(*scratch.transformed_box, box_index) != box_index) {
      transform_box(box, input, scratch);
    }
    const std::span<const bool> passed = TileSurvey::passed(box, scratch.survey);
    const auto transformed = static_cast<size_t>(std::count(passed.begin(), passed.end(), true));
    if (transformed > 0) multiply(panel, transformed, scratch);
    const auto transform_output = transforms().transform_output;
    const int32_t* initial_sums = layer_.arithmetic.initial_sums() + panel.first_output;
    const std::byte* products = scratch.products;
    size_t tile = 0;
    for (int64_t y = box.y; y < box.y + box.rows; ++y) {
      for (int64_t x = box.x; x < box.x + box.columns; ++x, ++tile) {
        if (passed[tile]) {
          if (!transform_output(products, product_stride_, panel.columns, initial_sums,
                                scratch.sums, sums_row_bytes_)) {
            repair(panel_index, input + tile_offsets_[tile], y, scratch.sums);
          }
          products += sums_row_bytes_;
        } else {
          sum_directly(panel_index, input + tile_offsets_[tile], y, scratch.sums);
        }
        write_tile(buffers, box.image, y, x, panel, scratch.sums);
      }
    }
  }

  // The tiles that pass become the rows of the products, without gaps.
  void transform_box(const Box& box, const std::byte* input, const Scratch& scratch) const {
    survey_.run(direct_ == nullptr ? nullptr : &direct_->guard, box, input, scratch.survey);
    const std::span<const bool> passed = TileSurvey::passed(box, scratch.survey);
    const auto transform_input = transforms().transform_input;
    std::byte* row = scratch.inputs;
    for (size_t tile = 0; tile < passed.size(); ++tile) {
      if (!passed[tile]) continue;
      transform_input(input + tile_offsets_[tile], tap_offset(1, 0), tap_offset(0, 1),
                      layer_.shape.group_inputs, row, input_stride_);
      row += tile_bytes_;
    }
  }

  size_t tap_offset(size_t y, size_t x) const { return tap_offsets_[y * (weights_.tile + 2) + x]; }

  kernels::PanelJob job_for(const Panel& panel, const kernels::LeftRows& rows,
                            const std::byte* weights, std::byte* sums) const {
    return {.rows = rows,
            .weights = weights,
            .vectors = panel.columns / gemm_.lanes,
            .initial_sums = kZeros.data(),
            .kept_sums = reinterpret_cast<int32_t*>(sums),
            .upcoming = weights};
  }

  void multiply(const Panel& panel, size_t tiles, const Scratch& scratch) const {
    const auto multiply_position =
        layer_.arithmetic.is_integer() ? gemm_.multiply_shorts : gemm_.multiply_floats;
    const kernels::Run run = {0, weights_.steps * kStepBytes};
    const size_t bytes = run.bytes * panel.columns;
    const std::byte* packed = weights_.packed.data();
    for (size_t position = 0; position < weights_.positions; ++position) {
      const std::byte* inputs = scratch.inputs + position * input_stride_;
      const size_t start = panel.offset + position * bytes;
      kernels::PanelJob job =
          job_for(panel, {inputs, row_offsets_.data(), tiles, &run, 1, weights_.steps},
                  packed + start, scratch.products + position * product_stride_);
      weights_.panels.prefetch_after(packed, start, bytes, job);
      job.upcoming_input = scratch.inputs + (position + 1) % weights_.positions * input_stride_;
      job.upcoming_input_bytes = tiles * tile_bytes_;
      multiply_position(job);
    }
  }

  // Returns the number of pixels, which leaves out the rows below the image.
  size_t sum_directly(size_t panel_index, const std::byte* input, int64_t tile_y,
                      std::byte* sums) const {
    const Panel panel = direct_->panels[panel_index];
    const size_t size = weights_.tile;
    const size_t rows = std::min(
        size, static_cast<size_t>(geometry_.height.output) - static_cast<size_t>(tile_y) * size);
    std::array<size_t, kMostTilePixels> pixels{};
    for (size_t y = 0; y < rows; ++y) {
      for (size_t x = 0; x < size; ++x) pixels[y * size + x] = tap_offset(y, x);
    }
    std::array<kernels::Run, 3> runs{};
    for (size_t y = 0; y < 3; ++y) runs[y] = {tap_offset(y, 0), direct_->panels.run_bytes()};
    direct_->panels.float_kernel(gemm_)(job_for(
        panel,
        {input, pixels.data(), rows * size, runs.data(), runs.size(), direct_->panels.steps()},
        direct_->packed.data() + panel.offset, sums));
    return rows * size;
  }

  // The transformed products may overflow where the plain ones do not.
  void repair(size_t panel_index, const std::byte* input, int64_t tile_y, std::byte* sums) const {
    std::byte* direct_sums = sums + tile_sums_bytes();
    const size_t pixels = sum_directly(panel_index, input, tile_y, direct_sums);
    auto* values = reinterpret_cast<float*>(sums);
    for (size_t i = 0; i < pixels * gemm_.panel_columns; ++i) {
      if (!std::isfinite(values[i])) values[i] = reinterpret_cast<const float*>(direct_sums)[i];
    }
  }

  void write_tile(const Buffers& buffers, int64_t image, int64_t tile_y, int64_t tile_x,
                  const Panel& panel, const std::byte* sums) const {
    const auto size = static_cast<int64_t>(weights_.tile);
    const kernels::OutputStage& stage = layer_.stage(buffers);
    const int64_t top = tile_y * size;
    const int64_t left = tile_x * size;
    const int64_t height = geometry_.height.output;
    const int64_t width = geometry_.width.output;
    for (int64_t y = top; y < std::min(top + size, height); ++y) {
      kernels::SumBlock block = layer_.output_block(
          buffers, static_cast<size_t>((image * height + y) * width + left),
          static_cast<size_t>(std::min(size, width - left)), panel.first_output, panel.outputs);
      block.sums = sums;
      block.sums_stride = gemm_.panel_columns;
      stage.write(stage, block);
      sums += weights_.tile * sums_row_bytes_;
    }
  }

  const Layer& layer_;
  const WinogradWeights& weights_;
  const DirectWeights* direct_;
  const kernels::GemmKernels& gemm_;
  WindowGeometry geometry_;
  size_t tile_bytes_;  ///< Of one tile's input at one position.
  size_t sums_row_bytes_;
  Boxes boxes_;  ///< Their "pixels" are tiles.
  std::vector<size_t> tile_offsets_;
  std::vector<size_t> tap_offsets_;
  std::vector<size_t> row_offsets_;  ///< Of each tile within one position's input.
  size_t input_stride_;              ///< From one position to the next.
  size_t product_stride_;
  TileSurvey survey_;
};

}  // namespace

WinogradWeights::WinogradWeights(const Layer& layer, size_t tile_size)
    : tile(tile_size),
      positions((tile + 2) * (tile + 2)),
      steps(ceil_div(layer.shape.group_inputs, layer.arithmetic.is_integer() ? 2 : 1)),
      panels({1, layer.shape.outputs(), positions, steps}, 1, DType::f32, layer.table.gemm) {}

WindowGeometry in_tiles(WindowGeometry geometry, size_t tile) {
  for (WindowAxis* axis : {&geometry.height, &geometry.width}) {
    axis->stride = static_cast<int64_t>(tile);
    axis->kernel = axis->stride + 2;
    axis->output = ceil_div(axis->output, axis->stride);
  }
  return geometry;
}

bool has_winograd_window(const Layer& layer) {
  const auto all_ones = [](const std::vector<int64_t>& values) {
    return std::all_of(values.begin(), values.end(), [](int64_t value) { return value == 1; });
  };
  return layer.window.kernel == Shape{3, 3} && all_ones(layer.window.strides) &&
         all_ones(layer.window.dilations);
}

double expected_tiles(const Layer& layer, size_t tile) {
  constexpr int64_t kUsualSize = 56;
  const auto tiles_along = [&](size_t axis) {
    const bool is_known = layer.image_size.size() == 2 && layer.image_size[axis] > 0;
    return static_cast<double>(
        ceil_div(is_known ? layer.image_size[axis] : kUsualSize, static_cast<int64_t>(tile)));
  };
  return tiles_along(0) * tiles_along(1);
}

Step winograd_step(const Layer& layer, const WinogradWeights& weights, const DirectWeights* direct,
                   const WindowGeometry& geometry) {
  // Each box streams through all the weights, but threads that share a box each transform it.
  const WinogradSchedule alone(layer, weights, direct, geometry, weights.panels.size() / 2);
  const WinogradSchedule shared(layer, weights, direct, geometry, weights.panels.size() / 4);
  return {.kernel = text("winograd-", weights.tile, "x", weights.tile),
          .workspace = {.per_thread =
                            std::max(alone.workspace().per_thread, shared.workspace().per_thread)},
          .run = [alone, shared](const Buffers& buffers, Executor& executor) {
            (executor.threads() == 1 ? alone : shared)(buffers, executor);
          }};
}

}  // namespace lowbit::ops
