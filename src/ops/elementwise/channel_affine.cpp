#include "ops/elementwise/channel_affine.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/memory_account.h"
#include "base/parallel.h"
#include "kernels/affine/affine.h"
#include "ops/element_types.h"
#include "ops/elementwise/cast.h"
#include "tensor/shape.h"
#include "tensor/strided.h"

namespace lowbit::ops {
namespace {

using kernels::kAffineTile;

constexpr size_t kAffineGrain = 16384;
/// Rows with fewer channels are joined where they have no gaps, so that vectors are full.
constexpr size_t kShortRow = 128;

void check_weights(const Tensor& scale, const Tensor& bias) {
  require(scale.rank() == 1 && bias.shape() == scale.shape(), "the scale has shape ", scale.shape(),
          " and the bias ", bias.shape(), ", but they must be vectors of one length");
  require(is_vector_float(scale.dtype()) && is_vector_float(bias.dtype()), "the scale is ",
          scale.dtype(), " and the bias ", bias.dtype(), ", but each must be f32 or f16");
  check_memory(static_cast<size_t>(scale.size()), 4 * sizeof(float));  // Two lists, and packed.
}

class PreparedAffine final : public Prepared {
 public:
  /// `lists` are the constants of each channel, in the order of the kernel's tiles.
  PreparedAffine(const std::vector<std::vector<float>>& lists, const ChannelAffineOptions& options,
                 const kernels::Table& table)
      : options_(options),
        table_(table),
        channels_(lists[0].size()),
        joined_rows_(channels_ < kShortRow ? kAffineTile / std::gcd(channels_, kAffineTile) : 1) {
    if (!is_vector_float(options.type)) {
      fail(ErrorCode::unsupported, "the element type is ", options.type,
           ", but must be f32 or f16");
    }
    check_bounds({options.min, options.max});
    auto* const fused =
        options.type == DType::f32 ? table.affine.fused_f32 : table.affine.fused_f16;
    kernel_ = lists.size() == 2 ? fused : table.affine.unfused;
    const size_t columns = channels_ * joined_rows_;
    weights_ = AlignedBuffer::zeroed(
        checked_mul(round_up(columns, kAffineTile), lists.size() * sizeof(float)));
    for (size_t column = 0; column < columns; ++column) {
      const size_t lane = column % kAffineTile;
      float* slot = weights_.as<float>() + lists.size() * (column - lane) + lane;
      for (size_t i = 0; i < lists.size(); ++i)
        slot[i * kAffineTile] = lists[i][column % channels_];
    }
  }

  DType type() const { return options_.type; }

  /// Throws unless the last axis has this operator's channels.
  size_t count_rows(const Shape& shape) const {
    require(!shape.empty() && shape.back() == static_cast<int64_t>(channels_),
            "the input has shape ", shape, ", but its last axis must have ", channels_,
            " channels");
    return static_cast<size_t>(element_count(shape)) / std::max<size_t>(channels_, 1);
  }

  Step reshape(std::span<const Shape> inputs) const override {
    const size_t rows = count_rows(inputs[0]);
    return {.output_shape = inputs[0],
            .kernel = text("channel-affine/", table_.isa),
            .operations = 2 * static_cast<double>(rows * channels_),
            .run = [this, rows](const Buffers& buffers, Executor& executor) {
              const auto stride = static_cast<int64_t>(channels_);
              run(buffers.inputs[0], stride, buffers.outputs[0], stride, rows, executor);
            }};
  }

  /// Strides are between rows, in elements.
  void run(const void* input, int64_t input_stride, void* output, int64_t output_stride,
           size_t rows, Executor& executor) const {
    const bool dense =
        input_stride == static_cast<int64_t>(channels_) && output_stride == input_stride;
    const size_t joined = dense ? joined_rows_ : 1;
    const auto bytes = static_cast<int64_t>(element_size(options_.type));
    // Takes `count` groups of `group` rows each, from row `first` on.
    const auto apply = [&](size_t first, size_t count, size_t group) {
      const int64_t start = static_cast<int64_t>(first) * bytes;
      kernel_({.input = static_cast<const std::byte*>(input) + start * input_stride,
               .output = static_cast<std::byte*>(output) + start * output_stride,
               .input_stride = input_stride * static_cast<int64_t>(group),
               .output_stride = output_stride * static_cast<int64_t>(group),
               .rows = count,
               .columns = channels_ * group,
               .weights = weights_.as<float>(),
               .low = options_.min,
               .high = options_.max});
    };
    const size_t grain = round_up(kAffineGrain / (channels_ + 1) + 1, joined);
    parallel_ranges(executor, rows, grain, [&](size_t begin, size_t end, int /*thread*/) {
      const size_t rest = (end - begin) % joined;
      apply(begin, (end - begin) / joined, joined);
      if (rest > 0) apply(end - rest, 1, rest);
    });
  }

 private:
  ChannelAffineOptions options_;
  const kernels::Table& table_;
  kernels::AffineKernels::Function* kernel_ = nullptr;
  size_t channels_;
  size_t joined_rows_;  ///< How often the weights are repeated, to fill whole tiles.
  AlignedBuffer weights_;
};

/// The distance between a tensor's rows. Throws if they are not evenly spaced, or have gaps inside.
int64_t row_stride(const Tensor& tensor, const char* role) {
  const Shape& shape = tensor.shape();
  const Strides& strides = tensor.strides();
  bool regular = shape.back() == 1 || strides.back() == 1;
  int64_t stride = shape.back();
  int64_t rows = 1;
  for (size_t axis = shape.size() - 1; axis-- > 0; rows *= shape[axis]) {
    if (shape[axis] == 1) continue;
    if (rows == 1) stride = strides[axis];
    regular = regular && strides[axis] % rows == 0 && strides[axis] / rows == stride;
  }
  require(regular, "the ", role,
          " needs adjacent channels and evenly spaced rows, but has strides ", strides,
          " for the shape ", shape);
  return stride;
}

/// Whether the two may share memory: as the same rows, or with each in the other's gaps.
bool share_safely(const Tensor& input, const Tensor& output, int64_t stride) {
  const auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(output.raw_data()) -
                                             reinterpret_cast<uintptr_t>(input.raw_data()));
  const auto bytes = static_cast<int64_t>(element_size(input.dtype()));
  const int64_t period = std::abs(stride) * bytes;
  const int64_t shift = std::abs(distance) % period;
  return distance == 0 || std::min(shift, period - shift) >= input.shape().back() * bytes;
}

}  // namespace

std::unique_ptr<Prepared> prepare_channel_affine(const Tensor& scale, const Tensor& bias,
                                                 const ChannelAffineOptions& options,
                                                 const kernels::Table& table) {
  check_weights(scale, bias);
  return std::make_unique<PreparedAffine>(
      std::vector{elements_as<float>(scale), elements_as<float>(bias)}, options, table);
}

std::unique_ptr<Prepared> prepare_unfused_channel_affine(const ChannelConstants& constants,
                                                         Bounds bounds,
                                                         const kernels::Table& table) {
  const auto [offset, scale, shift] = constants.completed();
  return std::make_unique<PreparedAffine>(std::vector{offset, scale, shift},
                                          ChannelAffineOptions{DType::f32, bounds.min, bounds.max},
                                          table);
}

void run_strided_affine(const Prepared& prepared, const Tensor& input, const Tensor& output,
                        Executor& executor) {
  const auto& affine = static_cast<const PreparedAffine&>(prepared);
  require(input.dtype() == affine.type() && output.dtype() == affine.type(), "the input is ",
          input.dtype(), " and the output ", output.dtype(), ", but both must be ", affine.type());
  const size_t rows = affine.count_rows(input.shape());
  require(output.shape() == input.shape(), "the output has shape ", output.shape(),
          ", but the input ", input.shape());
  if (rows == 0) return;
  const int64_t input_stride = row_stride(input, "input");
  const int64_t output_stride = row_stride(output, "output");
  require(std::abs(output_stride) >= output.shape().back(), "the output's rows overlap each other");
  require(!overlap(address_range(input), address_range(output)) ||
              (input_stride == output_stride && share_safely(input, output, output_stride)),
          "the input and the output overlap, but are not the same elements");
  affine.run(input.raw_data(), input_stride, output.raw_data(), output_stride, rows, executor);
}

}  // namespace lowbit::ops
