// Any depthwise layer, on kernels/depthwise.
//
// Its fast loop needs windows whose taps are neighbours in the table of addresses. Dilated windows
// become such when their pixels are taken in phases: with a dilation of 2, all the even ones and
// then all the odd ones.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/depthwise/depthwise.h"
#include "kernels/gemm/gemm.h"
#include "ops/conv/algorithm.h"
#include "ops/conv/row_pieces.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

constexpr auto kTilePixels = static_cast<int64_t>(kernels::kDepthwiseTilePixels);

// How the cells under a piece of a row are listed.
struct AddressTable {
  explicit AddressTable(const WindowAxis& width) {
    constexpr int64_t kMostPiecePixels = 256;
    const int64_t dilation = width.kernel == 1 ? width.stride : width.dilation;
    const int64_t common = std::gcd(width.stride, dilation);
    // Phases pay if they fill most of their tiles.
    const bool has_phases =
        width.stride / common <= 2 && 2 * width.output / (dilation / common) >= kTilePixels;
    phases = has_phases ? dilation / common : 1;
    cell_step = common * phases;
    window_stride = width.stride / common;
    tap_stride = dilation / cell_step;
    const int64_t pixels =
        round_up(even_part(ceil_div(width.output, phases), kMostPiecePixels), kTilePixels);
    piece_pixels = pixels * phases;
    // Most of such evenly spaced cells would go unread, so each window lists its own.
    is_by_window = window_stride > width.kernel || tap_stride > pixels;
    if (is_by_window) {
      cell_step = dilation;
      window_stride = width.kernel;
      tap_stride = 1;
    }
    row_stride = checked_add(checked_mul(pixels, window_stride),
                             checked_mul(width.kernel, tap_stride) + kTilePixels);
  }

  int64_t phases;
  int64_t piece_pixels;
  bool is_by_window;
  int64_t cell_step;
  int64_t window_stride;
  int64_t tap_stride;
  int64_t row_stride;
};

kernels::CellList cell_list(const WindowAxis& axis, int64_t first, int64_t step, int64_t count,
                            size_t pixel_bytes) {
  const auto cells_before = [&](int64_t cell) {
    return cell <= first ? 0
                         : std::min(step == 1 ? cell - first : ceil_div(cell - first, step), count);
  };
  const int64_t begin = cells_before(0);
  return {static_cast<size_t>(count), static_cast<size_t>(begin),
          static_cast<size_t>(cells_before(axis.input)),
          static_cast<size_t>(first + begin * step) * pixel_bytes,
          static_cast<size_t>(step) * pixel_bytes};
}

// Tiles run along rows. An image of one column, as sequences often are, lies in memory like a row.
WindowGeometry with_column_as_row(WindowGeometry geometry) {
  const WindowAxis& width = geometry.width;
  if (width.input == 1 && width.output == 1 && width.kernel == 1 && width.pad_begin == 0) {
    std::swap(geometry.height, geometry.width);
  }
  return geometry;
}

// A vector is less than a cache line, so a tile comes back to each line for the next channels. With
// a round number of channels, its lines crowd into few sets of the first-level cache, and push each
// other out before that. This is how many of its rows fit together.
size_t rows_that_fit(const WindowGeometry& geometry, const AddressTable& table,
                     size_t pixel_bytes) {
  constexpr size_t kLine = 64;
  constexpr size_t kMostInSet = 5;  // Of eight; the weights and the sums need the others.
  std::array<size_t, 64> sets = {};
  const auto rows = static_cast<size_t>(geometry.height.kernel);
  const auto cells =
      static_cast<size_t>((kTilePixels - 1) * table.window_stride + geometry.width.kernel);
  const size_t cell_bytes = pixel_bytes * static_cast<size_t>(table.cell_step);
  const size_t row_bytes = pixel_bytes * static_cast<size_t>(geometry.width.input) *
                           static_cast<size_t>(geometry.height.dilation);
  for (size_t row = 0; cell_bytes >= kLine && row < rows; ++row) {
    for (size_t cell = 0; cell < cells; ++cell) {
      size_t& lines = sets[(row * row_bytes + cell * cell_bytes) / kLine % sets.size()];
      if (++lines > kMostInSet) return even_part(rows, std::max<size_t>(row, 1));
    }
  }
  return rows;
}

kernels::DepthwiseKernels::Convolve kernel_for(DType type, const kernels::DepthwiseKernels& all) {
  if (is_8_bit(type)) return type == DType::u8 ? all.from_u8 : all.from_s8;
  return type == DType::f32 ? all.from_f32 : all.from_f16;
}

class DepthwiseAlgorithm final : public ConvolutionAlgorithm {
 public:
  DepthwiseAlgorithm(const Layer& layer, const Tensor& filters)
      : layer_(layer),
        weights_stride_(round_up(layer.shape.outputs(), kAlignment / sizeof(int32_t))),
        pixel_bytes_(layer.shape.groups * element_size(layer.arithmetic.input_type())),
        padding_(pixel_bytes_ + kAlignment),
        skips_padding_(!layer.arithmetic.is_integer() &&
                       std::all_of(filters.data<float>(), filters.data<float>() + filters.size(),
                                   [](float weight) { return std::isfinite(weight); })) {
    const ProductArithmetic& arithmetic = layer.arithmetic;
    std::fill_n(padding_.as<uint8_t>(), padding_.size(),
                arithmetic.padding_byte() ^ sign_flip(arithmetic.input_type()));
    AlignedBuffer packed =
        AlignedBuffer::zeroed(layer.shape.taps * weights_stride_ * sizeof(int32_t));
    for_each_weight([&](size_t output, size_t tap, size_t place) {
      packed.as<int32_t>()[place] =
          arithmetic.is_integer()
              ? layer.centred_weight(filters.data<int8_t>(), output, tap) & 0xFFFF
              : std::bit_cast<int32_t>(filters.data<float>()[output * layer.shape.taps + tap]);
    });
    weights_ = WeightBuffer(std::move(packed));
    for (size_t output = 0; layer.shape.group_outputs > 1 && output < weights_stride_; ++output) {
      const size_t source = std::min(output / layer.shape.group_outputs, layer.shape.groups - 1);
      sources_.push_back(static_cast<int32_t>(source));
    }
  }

  Step reshape(const WindowGeometry& given) const override {
    const WindowGeometry geometry = with_column_as_row(given);
    const AddressTable table(geometry.width);
    const auto entries = static_cast<size_t>(checked_mul(table.row_stride, geometry.height.kernel));
    const Plan plan = {geometry,
                       table,
                       rows_that_fit(geometry, table, pixel_bytes_),
                       {2 * kAlignment + pixel_bytes_, checked_mul(entries, sizeof(void*))}};
    return {.kernel = "depthwise",
            .workspace = plan.workspace,
            .run = [this, plan](const Buffers& buffers, Executor& executor) {
              const Input input = with_tail_copied(plan.geometry, buffers);
              for_each_row_piece(plan.geometry, plan.table.piece_pixels, executor,
                                 [&](const RowPiece& piece, int thread) {
                                   run(plan, input, buffers, piece, thread);
                                 });
            }};
  }

  Tensor unpack() const override {
    Tensor filters =
        empty_filters(layer_.arithmetic.is_integer() ? DType::s8 : DType::f32, layer_.shape);
    for_each_weight([&](size_t output, size_t tap, size_t place) {
      const int32_t packed = weights_.as<int32_t>()[place];
      const size_t index = output * layer_.shape.taps + tap;
      if (layer_.arithmetic.is_integer()) {
        filters.data<int8_t>()[index] =
            static_cast<int8_t>(packed + layer_.arithmetic.weight_zero_points()[output]);
      } else {
        filters.data<float>()[index] = std::bit_cast<float>(packed);
      }
    });
    return filters;
  }

 private:
  template <typename Visit>
  void for_each_weight(const Visit& visit) const {
    for (size_t output = 0; output < layer_.shape.outputs(); ++output) {
      for (size_t tap = 0; tap < layer_.shape.taps; ++tap) {
        visit(output, tap, tap * weights_stride_ + output);
      }
    }
  }

  struct Plan {
    WindowGeometry geometry;
    AddressTable table;
    size_t pass_rows;
    WorkspaceLayout workspace;
  };

  // The kernel reads whole vectors, so it gets the pixels from `tail` on from a copy.
  struct Input {
    const std::byte* start;
    const std::byte* tail;
    const std::byte* tail_copy;
  };

  Input with_tail_copied(const WindowGeometry& geometry, const Buffers& buffers) const {
    const auto pixels =
        static_cast<size_t>(geometry.batch * geometry.height.input * geometry.width.input);
    const bool has_whole_vectors =
        sources_.empty() && layer_.shape.groups % layer_.table.gemm.lanes == 0;
    const size_t copied =
        has_whole_vectors ? 0 : std::min(pixels, ceil_div(kAlignment, pixel_bytes_));
    const auto* start = static_cast<const std::byte*>(buffers.inputs[0]);
    const std::byte* tail = start + (pixels - copied) * pixel_bytes_;
    std::copy_n(tail, copied * pixel_bytes_, buffers.workspace);
    return {start, tail, buffers.workspace};
  }

  // Lists the cells of one input row under some pixels, the first of which is `x`.
  void list_row(const Plan& plan, const Input& input, const std::byte* row, int64_t x,
                int64_t pixels, const std::byte** addresses) const {
    const WindowAxis& width = plan.geometry.width;
    const AddressTable& table = plan.table;
    const int64_t count = (table.is_by_window ? 0 : pixels - 1) * table.window_stride +
                          (width.kernel - 1) * table.tap_stride + 1;
    for (int64_t window = 0; window < (table.is_by_window ? pixels : 1); ++window) {
      const int64_t first = width.cell(x + std::min(window * table.phases, width.output));
      kernels::CellList cells = cell_list(width, first, table.cell_step, count, pixel_bytes_);
      if (row == nullptr) cells.end = cells.begin;
      layer_.table.depthwise.list_cells(row, cells, padding_.data(), addresses);
      for (size_t i = cells.end; i > cells.begin && addresses[i - 1] >= input.tail; --i) {
        addresses[i - 1] = input.tail_copy + (addresses[i - 1] - input.tail);
      }
      addresses += count;
    }
  }

  void run(const Plan& plan, const Input& input, const Buffers& buffers, const RowPiece& piece,
           int thread) const {
    const auto& [geometry, table, pass_rows, workspace] = plan;
    const WindowAxis& height = geometry.height;
    const auto row_at = [&, row_bytes = geometry.width.input * pixel_bytes_](int64_t y) {
      return input.start + static_cast<size_t>(piece.image * height.input + y) * row_bytes;
    };
    kernels::CellList rows =
        cell_list(height, height.cell(piece.y), height.dilation, height.kernel, 0);
    if (!skips_padding_) rows = {.end = rows.count};
    const int64_t unread_y =
        std::clamp<int64_t>(height.cell(piece.y, height.kernel - 1) + 1, 0, height.input);
    const auto kernel_width = static_cast<size_t>(geometry.width.kernel);
    auto** addresses =
        reinterpret_cast<const std::byte**>(workspace.thread_part(buffers.workspace, thread));
    const auto all_pixels = static_cast<int64_t>(piece.pixels);
    for (int64_t phase = 0; phase < std::min(table.phases, all_pixels); ++phase) {
      const int64_t pixels = ceil_div(all_pixels - phase, table.phases);
      for (size_t tap = rows.begin; tap < rows.end; ++tap) {
        const int64_t y = height.cell(piece.y, static_cast<int64_t>(tap));
        list_row(plan, input, height.holds(y) ? row_at(y) : nullptr, piece.x + phase,
                 ceil_div(pixels, kTilePixels) * kTilePixels,
                 addresses + (tap - rows.begin) * table.row_stride);
      }
      kernels::SumBlock output =
          layer_.output_block(buffers, piece.first_pixel + phase, static_cast<size_t>(pixels), 0,
                              layer_.shape.outputs());
      output.output_stride *= static_cast<size_t>(table.phases);
      kernel_for(layer_.arithmetic.input_type(), layer_.table.depthwise)({
          .addresses = addresses,
          .row_stride = static_cast<size_t>(table.row_stride),
          .window_stride = static_cast<size_t>(table.window_stride),
          .tap_stride = static_cast<size_t>(table.tap_stride),
          .rows = rows.end - rows.begin,
          .pass_rows = pass_rows,
          .kernel_width = kernel_width,
          .sources = sources_.empty() ? nullptr : sources_.data(),
          .weights = weights_.as<int32_t>() + rows.begin * kernel_width * weights_stride_,
          .weights_stride = weights_stride_,
          .initial_sums = layer_.arithmetic.initial_sums(),
          .upcoming_input =
              row_at(unread_y) +
              std::min(piece.x * geometry.width.stride, geometry.width.input) * pixel_bytes_,
          .stage = &layer_.stage(buffers),
          .output = output,
      });
    }
  }

  const Layer& layer_;
  size_t weights_stride_;
  WeightBuffer weights_;
  size_t pixel_bytes_;
  AlignedBuffer padding_;
  bool skips_padding_;  // A row of zeros adds nothing to a float sum, if the weights are finite.
  std::vector<int32_t> sources_;
};

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> make_depthwise_algorithm(const Layer& layer,
                                                               const Tensor& filters) {
  if (layer.shape.group_inputs != 1 || layer.window.kernel.size() > 2) return nullptr;
  return std::make_unique<DepthwiseAlgorithm>(
      layer, layer.arithmetic.is_integer() ? filters : widened_filters(filters));
}

}  // namespace lowbit::ops
