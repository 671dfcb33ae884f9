// 3x3 8-bit layers in narrow groups, by Winograd's F(2x2, 3x3) on kernels/grouped. A task is one
// chunk of channels of one box of tiles.
#include <algorithm>

#include "base/parallel.h"
#include "kernels/gemm/gemm.h"
#include "kernels/grouped/grouped.h"
#include "ops/conv/algorithm.h"
#include "ops/conv/boxes.h"
#include "ops/conv/integer_winograd_filters.h"
#include "ops/conv/winograd_schedule.h"

namespace lowbit::ops {
namespace {

class GroupedWinogradAlgorithm final : public ConvolutionAlgorithm {
 public:
  GroupedWinogradAlgorithm(const Layer& layer, const Tensor& filters, const Tensor& transformed)
      : layer_(layer),
        channels_(layer.shape.outputs()),
        chunk_channels_(layer.table.grouped.chunk_channels),
        chunks_(ceil_div(channels_, chunk_channels_)),
        filter_size_(static_cast<size_t>(transformed.shape()[1])),
        filters_(WeightBuffer::copy_of(bytes_of(filters))) {
    AlignedBuffer packed =
        AlignedBuffer::zeroed(chunks_ * chunk_channels_ * filter_size_ * sizeof(int16_t));
    const size_t half = chunk_channels_ / 2;
    const int16_t* from = transformed.data<int16_t>();
    for (size_t output = 0; output < channels_; ++output) {
      int16_t* to = packed.as<int16_t>() + output / half * half * filter_size_ + output % half * 2;
      for (size_t i = 0; i < filter_size_; ++i) to[i / 2 * 2 * half + i % 2] = *from++;
    }
    weights_ = WeightBuffer(std::move(packed));
  }

  Step reshape(const WindowGeometry& geometry) const override {
    // A box's input stays in the second-level cache while its chunks of channels take turns.
    constexpr size_t kStagedBytes = size_t{160} << 10;
    const auto tiles =
        static_cast<int64_t>(std::clamp<size_t>(kStagedBytes / 4 / channels_, 16, 128));
    const Boxes boxes(in_tiles(geometry, 2), layer_.arithmetic, tiles,
                      chunks_ * chunk_channels_ - channels_, Boxes::Spacing::any, layer_.table);
    const std::vector<size_t> taps = boxes.tap_offsets();
    const Plan plan = {geometry, boxes, taps[4], taps[1], {.per_thread = boxes.staging_size()}};
    return {.kernel = "grouped-winograd",
            .workspace = plan.workspace,
            .run = [this, plan](const Buffers& buffers, Executor& executor) {
              for (int thread = 0; thread < executor.threads(); ++thread) {
                Boxes::clear(plan.workspace.thread_part(buffers.workspace, thread));
              }
              parallel_for(executor, plan.boxes.count() * chunks_,
                           [&](size_t task, int thread) { run(plan, buffers, task, thread); });
            }};
  }

  Tensor unpack() const override { return copied_filters(filters_, layer_.shape); }

 private:
  struct Plan {
    WindowGeometry geometry;
    Boxes boxes;  // Their "pixels" are tiles.
    size_t row_stride;
    size_t pixel_stride;
    WorkspaceLayout workspace;
  };

  void run(const Plan& plan, const Buffers& buffers, size_t task, int thread) const {
    const Box box = plan.boxes[task / chunks_];
    const size_t first = task % chunks_ * chunk_channels_;
    const std::byte* input = plan.boxes.stage(
        task / chunks_, buffers.inputs[0], plan.workspace.thread_part(buffers.workspace, thread));
    const int64_t height = plan.geometry.height.output;
    const int64_t width = plan.geometry.width.output;
    const auto pixels = static_cast<size_t>(std::min(2 * box.columns, width - 2 * box.x));
    for (int64_t y = 2 * box.y; y < 2 * (box.y + box.rows); y += 2, input += 2 * plan.row_stride) {
      const auto pixel = static_cast<size_t>((box.image * height + y) * width + 2 * box.x);
      layer_.table.grouped.convolve_tiles({
          .input = input + first,
          .row_stride = plan.row_stride,
          .pixel_stride = plan.pixel_stride,
          .group_vectors = layer_.shape.group_inputs / layer_.table.gemm.lanes,
          .weights = weights_.as<int16_t>() + first * filter_size_,
          .initial_sums = layer_.arithmetic.initial_sums() + first,
          .stage = &layer_.stage(buffers),
          .output = layer_.output_block(buffers, pixel, pixels, first,
                                        std::min(chunk_channels_, channels_ - first)),
          .lower_row = y + 1 < height ? static_cast<size_t>(width) * channels_ : 0,
      });
    }
  }

  const Layer& layer_;
  size_t channels_;
  size_t chunk_channels_;
  size_t chunks_;
  size_t filter_size_;
  WeightBuffer filters_;
  WeightBuffer weights_;
};

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> make_grouped_winograd_algorithm(const Layer& layer,
                                                                      const Tensor& filters) {
  const size_t width = layer.shape.group_inputs;
  const size_t lanes = layer.table.gemm.lanes;
  if (!layer.arithmetic.is_integer() || layer.table.grouped.convolve_tiles == nullptr ||
      !has_winograd_window(layer) || layer.shape.group_outputs != width ||
      (width != lanes && width != 2 * lanes)) {
    return nullptr;
  }
  const std::optional<Tensor> transformed = exactly_transformed(layer, filters.data<int8_t>(), 2);
  if (!transformed) return nullptr;
  return std::make_unique<GroupedWinogradAlgorithm>(layer, filters, *transformed);
}

}  // namespace lowbit::ops
