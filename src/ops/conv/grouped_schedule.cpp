#include "ops/conv/grouped_schedule.h"

#include <algorithm>

#include "base/parallel.h"
#include "ops/conv/boxes.h"

namespace lowbit::ops {
namespace {

// A box's input stays in the second-level cache while its chunks of channels take turns.
constexpr size_t kBoxInputBytes = size_t{96} << 10;
constexpr size_t kLeastBoxPixels = 64;
constexpr size_t kMostBoxPixels = 256;

class GroupedSchedule {
 public:
  GroupedSchedule(const Layer& layer, const GroupedWeights& weights, const WindowGeometry& geometry)
      : layer_(layer),
        weights_(weights),
        channels_(layer.shape.outputs()),
        element_size_(layer.arithmetic.is_integer() ? 1 : sizeof(float)),
        chunks_(ceil_div(channels_, weights.kernel.chunk_channels)),
        boxes_(geometry, layer.arithmetic,
               static_cast<int64_t>(std::clamp(kBoxInputBytes / (channels_ * element_size_),
                                               kLeastBoxPixels, kMostBoxPixels)),
               (chunks_ * weights.kernel.chunk_channels - channels_) * element_size_,
               Boxes::Spacing::any, layer.table),
        pixel_offsets_(boxes_.pixel_offsets()) {
    for (size_t pass = 0; pass < weights.passes; ++pass) {
      for (const size_t tap : boxes_.tap_offsets()) tap_offsets_.push_back(tap);
    }
  }

  WorkspaceLayout workspace() const { return {.per_thread = boxes_.staging_size()}; }

  void operator()(const Buffers& buffers, Executor& executor) const {
    const auto staging = [&](int thread) {
      return workspace().thread_part(buffers.workspace, thread);
    };
    for (int thread = 0; thread < executor.threads(); ++thread) Boxes::clear(staging(thread));
    parallel_for(executor, boxes_.count() * chunks_, [&](size_t task, int thread) {
      const Box box = boxes_[task / chunks_];
      const size_t first = task % chunks_ * weights_.kernel.chunk_channels;
      const size_t channels = std::min(weights_.kernel.chunk_channels, channels_ - first);
      weights_.kernel.convolve({
          .input = boxes_.stage(task / chunks_, buffers.inputs[0], staging(thread)) +
                   first * element_size_,
          .pixel_offsets = pixel_offsets_.data(),
          .tap_offsets = tap_offsets_.data(),
          .taps = tap_offsets_.size(),
          .rounds = weights_.rounds,
          .initial_sums = weights_.initial_sums + first,
          .weights = weights_.packed + task % chunks_ * weights_.chunk_bytes,
          .stage = &layer_.stage(buffers),
          .output = layer_.output_block(buffers, box.first_pixel, box.pixels(), first, channels),
      });
    });
  }

 private:
  const Layer& layer_;
  GroupedWeights weights_;
  size_t channels_;
  size_t element_size_;
  size_t chunks_;
  Boxes boxes_;
  std::vector<size_t> pixel_offsets_;
  std::vector<size_t> tap_offsets_;
};

}  // namespace

Step grouped_step(const Layer& layer, const GroupedWeights& weights,
                  const WindowGeometry& geometry) {
  GroupedSchedule schedule(layer, weights, geometry);
  return {.kernel = "grouped", .workspace = schedule.workspace(), .run = std::move(schedule)};
}

}  // namespace lowbit::ops
