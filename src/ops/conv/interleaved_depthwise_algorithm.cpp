// Small 8-bit depthwise windows, on kernels/depthwise/interleaved.h. The weights are packed less
// their zero points, with zeros under the rows that a band does not have.
#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/depthwise/interleaved.h"
#include "ops/conv/algorithm.h"
#include "ops/conv/row_pieces.h"

namespace lowbit::ops {
namespace {

using kernels::kBandRows;
using kernels::kBandTilePixels;
using kernels::kMostBandChannels;

// A piece's bands stay in the first-level cache: many channels go in turns, few in long pieces.
constexpr int64_t kBandBytes = int64_t{20} << 10;
// Above these, bands would be mostly columns that no window reads.
constexpr int64_t kMostStride = 2;
constexpr int64_t kMostDilation = 4;
constexpr int64_t kMostKernel = 8;

// A tall window has two bands, so it takes half as many channels at a time.
size_t channels_per_turn(const Layer& layer) {
  const size_t channels = layer.shape.groups;
  const size_t most =
      kMostBandChannels / ceil_div(static_cast<size_t>(layer.window.kernel[0]), kBandRows);
  return channels <= most ? channels : round_up(even_part(channels, most), kAlignment);
}

class InterleavedDepthwiseAlgorithm final : public ConvolutionAlgorithm {
 public:
  InterleavedDepthwiseAlgorithm(const Layer& layer, const int8_t* filters)
      : layer_(layer),
        channels_(layer.shape.groups),
        turn_channels_(channels_per_turn(layer)),
        kernel_height_(static_cast<size_t>(layer.window.kernel[0])),
        kernel_width_(static_cast<size_t>(layer.window.kernel[1])),
        bands_(ceil_div(kernel_height_, kBandRows)),
        weights_stride_(round_up(channels_, kAlignment / sizeof(int32_t))) {
    AlignedBuffer packed =
        AlignedBuffer::zeroed(bands_ * kernel_width_ * weights_stride_ * kBandRows);
    for_each_weight([&](size_t channel, size_t tap, size_t place) {
      packed.as<int8_t>()[place] = static_cast<int8_t>(layer.centred_weight(filters, channel, tap));
    });
    weights_ = WeightBuffer(std::move(packed));
  }

  Step reshape(const WindowGeometry& geometry) const override {
    const WindowAxis& width = geometry.width;
    const auto tile = static_cast<int64_t>(kBandTilePixels);
    const auto window_bytes =
        static_cast<int64_t>(bands_ * turn_channels_ * kBandRows) * width.stride;
    Schedule schedule{geometry};
    schedule.columns =
        tile * even_part(ceil_div(width.output, tile), kBandBytes / (window_bytes * tile));
    const auto cells = static_cast<size_t>(width.reach(schedule.columns));
    schedule.band_lanes = round_up(cells * turn_channels_ + kernels::kChannelSlack, kAlignment);
    for (size_t band = 0; band < bands_; ++band) {
      for (size_t x = 0; x < kernel_width_; ++x) {
        schedule.tap_offsets.push_back(band * schedule.band_lanes +
                                       x * static_cast<size_t>(width.dilation) * turn_channels_);
      }
    }
    const uint8_t flip = sign_flip(layer_.arithmetic.input_type());
    schedule.padding_row.assign(cells * channels_,
                                static_cast<std::byte>(layer_.arithmetic.padding_byte() ^ flip));
    schedule.workspace = {.per_thread = bands_ * schedule.band_lanes * sizeof(int32_t)};
    return {.kernel = "depthwise-interleaved",
            .workspace = schedule.workspace,
            .run = [this, schedule](const Buffers& buffers, Executor& executor) {
              for_each_row_piece(schedule.geometry, schedule.columns, executor,
                                 [&](const RowPiece& piece, int thread) {
                                   run(schedule, buffers, piece, thread);
                                 });
            }};
  }

  Tensor unpack() const override {
    Tensor filters = empty_filters(DType::s8, layer_.shape);
    for_each_weight([&](size_t channel, size_t tap, size_t place) {
      filters.data<int8_t>()[channel * layer_.shape.taps + tap] = static_cast<int8_t>(
          weights_.as<int8_t>()[place] + layer_.arithmetic.weight_zero_points()[channel]);
    });
    return filters;
  }

 private:
  struct Schedule {
    WindowGeometry geometry;
    int64_t columns = 0;
    size_t band_lanes = 0;
    std::vector<size_t> tap_offsets = {};
    std::vector<std::byte> padding_row = {};
    WorkspaceLayout workspace = {};
  };

  /// The input under one piece.
  struct Cells : CellRun {
    std::array<const std::byte*, kMostKernel> rows;  ///< At the first cell inside.
  };

  template <typename Visit>
  void for_each_weight(const Visit& visit) const {
    for (size_t tap = 0; tap < layer_.shape.taps; ++tap) {
      const size_t y = tap / kernel_width_;
      const size_t column = y / kBandRows * kernel_width_ + tap % kernel_width_;
      for (size_t channel = 0; channel < channels_; ++channel) {
        visit(channel, tap, (column * weights_stride_ + channel) * kBandRows + y % kBandRows);
      }
    }
  }

  Cells find_cells(const Schedule& schedule, const void* input, const RowPiece& piece) const {
    const WindowAxis& height = schedule.geometry.height;
    const WindowAxis& width = schedule.geometry.width;
    const CellRun run =
        width.split(width.cell(piece.x), width.reach(static_cast<int64_t>(piece.pixels)));
    Cells cells{run, {}};
    for (size_t tap = 0; tap < kernel_height_; ++tap) {
      const int64_t y = height.cell(piece.y, static_cast<int64_t>(tap));
      cells.rows[tap] = schedule.padding_row.data();
      if (!height.holds(y) || run.inside == 0) continue;
      const auto pixel =
          static_cast<size_t>((piece.image * height.input + y) * width.input + run.first);
      cells.rows[tap] = static_cast<const std::byte*>(input) + pixel * channels_;
    }
    return cells;
  }

  void fill_band(const Cells& cells, size_t band, size_t first, size_t channels,
                 int32_t* to) const {
    const uint8_t band_flip = layer_.table.interleaved_depthwise.band_flip;
    const auto pad = [&](size_t count) {
      if (count == 0) return;
      std::memset(to, layer_.arithmetic.padding_byte() ^ band_flip,
                  count * turn_channels_ * sizeof(int32_t));
      to += count * turn_channels_;
    };
    const size_t rows = std::min(kBandRows, kernel_height_ - band * kBandRows);
    const auto interleave = layer_.table.interleaved_depthwise.interleave[rows - 1];
    const uint8_t flip = sign_flip(layer_.arithmetic.input_type()) ^ band_flip;
    // With all channels in one turn, the cells are one run of bytes.
    const kernels::BandRuns runs =
        channels == channels_
            ? kernels::BandRuns{.count = cells.inside * channels}
            : kernels::BandRuns{first, channels, cells.inside, channels_, turn_channels_};
    pad(cells.before);
    interleave(&cells.rows[band * kBandRows], runs, flip, to);
    to += cells.inside * turn_channels_;
    pad(cells.after);
  }

  void run(const Schedule& schedule, const Buffers& buffers, const RowPiece& piece,
           int thread) const {
    auto* bands =
        reinterpret_cast<int32_t*>(schedule.workspace.thread_part(buffers.workspace, thread));
    const Cells cells = find_cells(schedule, buffers.inputs[0], piece);
    for (size_t first = 0; first < channels_; first += turn_channels_) {
      const size_t channels = std::min(turn_channels_, channels_ - first);
      for (size_t band = 0; band < bands_; ++band) {
        fill_band(cells, band, first, channels, bands + band * schedule.band_lanes);
      }
      layer_.table.interleaved_depthwise.convolve({
          .bands = bands,
          .window_stride = static_cast<size_t>(schedule.geometry.width.stride) * turn_channels_,
          .tap_offsets = schedule.tap_offsets.data(),
          .taps = schedule.tap_offsets.size(),
          .window_rows = kernel_height_,
          .window_columns = kernel_width_,
          .weights = weights_.as<int32_t>() + first,
          .weights_stride = weights_stride_,
          .initial_sums = layer_.arithmetic.initial_sums() + first,
          .stage = &layer_.stage(buffers),
          .output = layer_.output_block(buffers, piece.first_pixel, piece.pixels, first, channels),
      });
    }
  }

  const Layer& layer_;
  size_t channels_;
  size_t turn_channels_;
  size_t kernel_height_;
  size_t kernel_width_;
  size_t bands_;
  size_t weights_stride_;
  WeightBuffer weights_;
};

bool has_small_window(const Window& window) {
  const auto last_is_at_most = [](const std::vector<int64_t>& values, int64_t most) {
    return values.empty() || values.back() <= most;
  };
  return window.kernel.size() == 2 && window.kernel[0] > 1 && window.kernel[0] <= kMostKernel &&
         window.kernel[1] <= kMostKernel && last_is_at_most(window.strides, kMostStride) &&
         last_is_at_most(window.dilations, kMostDilation);
}

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> make_interleaved_depthwise_algorithm(const Layer& layer,
                                                                           const Tensor& filters) {
  const bool is_column =
      layer.image_size.size() == 2 && layer.image_size[1] == 1 && layer.window.kernel.back() == 1;
  const bool suits = !is_column && layer.arithmetic.is_integer() && layer.shape.group_inputs == 1 &&
                     layer.shape.group_outputs == 1 && has_small_window(layer.window) &&
                     layer.weight_parts(filters.data<int8_t>()) == 1;
  if (!suits) return nullptr;
  return std::make_unique<InterleavedDepthwiseAlgorithm>(layer, filters.data<int8_t>());
}

}  // namespace lowbit::ops
