// Any depthwise layer, on kernels/depthwise. The input is read where it lies, through the
// compressed indirection table, which each run builds in the workspace for the address that it was
// given.
#include <algorithm>
#include <bit>

#include "kernels/depthwise/depthwise.h"
#include "ops/conv/algorithm.h"
#include "ops/conv/indirection.h"
#include "ops/conv/row_pieces.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

int64_t piece_pixels(const WindowGeometry& geometry) {
  constexpr int64_t kMostPiecePixels = 256;
  return even_part(geometry.width.output, kMostPiecePixels);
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
        padding_(layer.shape.groups * element_size(layer.arithmetic.input_type())) {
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

  Step reshape(const WindowGeometry& geometry) const override {
    const Indirection indirection(geometry.height, geometry.width);
    const size_t windows =
        round_up(static_cast<size_t>(piece_pixels(geometry)), kernels::kDepthwiseTilePixels);
    const size_t entries =
        checked_add(checked_mul(windows, indirection.window_stride()), layer_.shape.taps);
    const WorkspaceLayout workspace = {checked_mul(indirection.compressed_size(), sizeof(void*)),
                                       checked_mul(entries, sizeof(void*))};
    return {.kernel = "depthwise",
            .workspace = workspace,
            .run = [this, geometry, indirection, workspace](const Buffers& buffers,
                                                            Executor& executor) {
              run(geometry, indirection, workspace, buffers, executor);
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

  void run(const WindowGeometry& geometry, const Indirection& indirection,
           const WorkspaceLayout& workspace, const Buffers& buffers, Executor& executor) const {
    const size_t pixel_bytes = padding_.size();
    auto* table = reinterpret_cast<const std::byte**>(buffers.workspace);
    indirection.build_compressed(
        {static_cast<const std::byte*>(buffers.inputs[0]), pixel_bytes, padding_.data()}, table);

    const auto convolve = kernel_for(layer_.arithmetic.input_type(), layer_.table.depthwise);
    const int64_t columns = piece_pixels(geometry);
    for_each_row_piece(geometry, columns, executor, [&](const RowPiece& piece, int thread) {
      const Indirection::Row row = indirection.compressed_row(piece.y);
      const auto image =
          static_cast<size_t>(piece.image * geometry.height.input * geometry.width.input);
      const WindowAxis& height = geometry.height;
      const int64_t unread_y =
          std::clamp<int64_t>(height.cell(piece.y, height.kernel - 1) + 1, 0, height.input);
      const auto unread =
          static_cast<size_t>(unread_y * geometry.width.input + piece.x * geometry.width.stride);
      convolve({
          .entries =
              table + row.first_entry + static_cast<size_t>(piece.x) * indirection.window_stride(),
          .addresses =
              reinterpret_cast<const std::byte**>(workspace.thread_part(buffers.workspace, thread)),
          .window_stride = indirection.window_stride(),
          .kernel_height = static_cast<size_t>(geometry.height.kernel),
          .kernel_width = static_cast<size_t>(geometry.width.kernel),
          .padding = padding_.data(),
          .input_offset = (image + row.pixel_offset) * pixel_bytes,
          .input_channels = layer_.shape.groups,
          .sources = sources_.empty() ? nullptr : sources_.data(),
          .weights = weights_.as<int32_t>(),
          .weights_stride = weights_stride_,
          .initial_sums = layer_.arithmetic.initial_sums(),
          .upcoming_input =
              static_cast<const std::byte*>(buffers.inputs[0]) + (image + unread) * pixel_bytes,
          .stage = &layer_.stage(buffers),
          .output = layer_.output_block(buffers, piece.first_pixel, piece.pixels, 0,
                                        layer_.shape.outputs()),
      });
    });
  }

  const Layer& layer_;
  size_t weights_stride_;
  WeightBuffer weights_;
  AlignedBuffer padding_;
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
