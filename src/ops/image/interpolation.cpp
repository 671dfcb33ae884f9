// Interpolation is separable, so it takes two passes. Here a row is the last resized axis, and all
// the axes after it count as its channels. For each output row, the input rows that contribute are
// blended into one row of floats; then the pixels of that row are blended into the output. A tap is
// one source position with its weight.
#include "ops/image/interpolation.h"

#include "base/memory_account.h"
#include "base/parallel.h"
#include "ops/element_types.h"
#include "ops/image/taps.h"

namespace lowbit::ops {
namespace {

/// So few channels fill too little of a vector, so each counts as a pixel of its own.
constexpr size_t kFewChannels = 3;
constexpr size_t kTapsInLine = kAlignment / sizeof(BlendTap);

/// `width` taps for each index of an output axis.
template <typename T>
struct AxisTaps {
  size_t width = 1;
  std::vector<Tap<T>> taps;
  std::vector<bool> is_filled;

  size_t size() const { return is_filled.size(); }
  std::span<const Tap<T>> at(size_t index) const { return {&taps[index * width], width}; }
};

template <typename T>
AxisTaps<T> taps_of(const InterpolationSpec& spec, const InterpolatedAxis& axis, int64_t length,
                    int64_t stride) {
  AxisTaps<T> result;
  if (axis.positions.empty()) {
    check_memory(static_cast<size_t>(length), sizeof(Tap<T>));
    result.taps.reserve(static_cast<size_t>(length));
    for (int64_t i = 0; i < length; ++i) result.taps.push_back({i * stride, 1});
    result.is_filled.resize(result.taps.size());
    return result;
  }
  const auto reach = static_cast<int64_t>(std::ceil((spec.is_cubic ? 2 : 1) * axis.spread));
  result.width = static_cast<size_t>(2 * reach);
  check_memory(checked_mul(result.width, axis.positions.size()), sizeof(BlendTap));
  std::vector<double> weights(result.width);
  for (const double given : axis.positions) {
    result.is_filled.push_back(std::isnan(given));
    const double position = std::isnan(given) ? 0 : given;
    const int64_t first = static_cast<int64_t>(std::floor(position)) + 1 - reach;
    double total = 0;
    int64_t cell = first;
    for (double& weight : weights) {
      const double distance = (static_cast<double>(cell) - position) / axis.spread;
      weight =
          spec.is_cubic ? cubic_weight(distance, spec.cubic_coefficient) : linear_weight(distance);
      if (spec.excludes_outside && (cell < 0 || cell >= length)) weight = 0;
      total += weight;
      ++cell;
    }
    cell = first;
    for (const double weight : weights) {
      result.taps.push_back(
          {std::clamp<int64_t>(cell++, 0, length - 1) * stride, static_cast<T>(weight / total)});
    }
  }
  return result;
}

/// Expands `taps[0]` into every combination of the taps that one position has along `axes`. Returns
/// false if the position takes the fill value instead.
template <typename T>
bool find_taps(const std::vector<AxisTaps<T>>& axes, size_t position, Tap<T>* taps) {
  size_t count = 1;
  for (size_t axis = axes.size(); axis-- > 0; position /= axes[axis].size()) {
    const size_t index = position % axes[axis].size();
    if (axes[axis].is_filled[index]) return false;
    count = cross_taps(taps, count, axes[axis].at(index));
  }
  return true;
}

/// f64, an element at a time.
Step fallback_step(const InterpolationSpec& spec, const Shape& input, const Shape& output,
                   std::span<const InterpolatedAxis> axes, const kernels::Table& table) {
  const Strides strides = row_major_strides(input);
  std::vector<AxisTaps<double>> all;
  size_t width = 1;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    all.push_back(taps_of<double>(spec, axes[axis], input[axis], strides[axis]));
    width = checked_mul(width, all.back().width);
  }
  const WorkspaceLayout workspace = {0, checked_mul(width, sizeof(WideTap))};
  const auto run = [=, &table, count = count_of(output, 0, output.size())](const Buffers& buffers,
                                                                           Executor& executor) {
    parallel_ranges(executor, count, kGrainBytes / width, [&](size_t at, size_t end, int thread) {
      auto* taps = reinterpret_cast<WideTap*>(workspace.thread_part(buffers.workspace, thread));
      for (; at < end; ++at) {
        taps[0] = {0, 1};
        if (find_taps(all, at, taps)) {
          blend_pixels(table.blend, static_cast<const double*>(buffers.inputs[0]),
                       {taps, keep_weighted_taps(taps, width)},
                       static_cast<double*>(buffers.outputs[0]) + at, 1, false);
        } else {
          spec.fill(output_bytes(buffers) + at * sizeof(double), sizeof(double));
        }
      }
    });
  };
  return {.output_shape = output, .kernel = "blend/loop", .workspace = workspace, .run = run};
}

class Interpolation {
 public:
  Interpolation(const InterpolationSpec& spec, const Shape& input,
                std::span<const InterpolatedAxis> axes, const kernels::Table& table)
      : spec_(spec), kernels_(table.blend) {
    size_t last = 0;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (!axes[axis].positions.empty()) last = axis;
    }
    const Strides strides = row_major_strides(input);
    for (size_t axis = 0; axis < last; ++axis) {
      outer_.push_back(taps_of<float>(spec, axes[axis], input[axis], strides[axis]));
      rows_ = checked_mul(rows_, outer_.back().size());
      row_taps_ = checked_mul(row_taps_, outer_.back().width);
    }
    input_length_ = count_of(input, last, input.size());
    arrange_pixels(taps_of<float>(spec, axes[last], input[last], strides[last]),
                   static_cast<size_t>(strides[last]));
    if (is_8_bit(spec.output.type)) pixels_.range = byte_range(spec.output);
    workspace_.per_thread =
        checked_add(checked_mul(round_up(row_taps_, kTapsInLine), sizeof(BlendTap)),
                    checked_mul(input_length_ + pixels_.channels, sizeof(float)));
  }

  WorkspaceLayout workspace() const { return workspace_; }

  void operator()(const Buffers& buffers, Executor& executor) const {
    const size_t row_bytes = pixels_.pixels * pixels_.channels * element_size(spec_.output.type);
    const size_t work = row_taps_ * input_length_ + weights_.size() * pixels_.channels;
    parallel_ranges(executor, rows_, kGrainBytes / work, [&](size_t row, size_t end, int thread) {
      auto* taps = reinterpret_cast<BlendTap*>(workspace_.thread_part(buffers.workspace, thread));
      for (; row < end; ++row) {
        std::byte* to = output_bytes(buffers) + row * row_bytes;
        taps[0] = {0, spec_.input.scale / spec_.output.scale};
        find_taps(outer_, row, taps) ? blend(buffers.inputs[0], taps, to)
                                     : spec_.fill(to, row_bytes);
      }
    });
  }

 private:
  void arrange_pixels(const AxisTaps<float>& axis, size_t channels) {
    const size_t apart = channels <= kFewChannels ? channels : 1;
    pixels_ = {.taps = axis.width, .pixels = axis.size() * apart, .channels = channels / apart};
    for (size_t tap = 0; tap < axis.width; ++tap) {
      for (size_t pixel = 0; pixel < pixels_.pixels; ++pixel) {
        const BlendTap source = axis.at(pixel / apart)[tap];
        // A tap without weight reads a pixel of zeros after the row, since 0 x NaN is not 0.
        offsets_.push_back(source.weight == 0
                               ? static_cast<ptrdiff_t>(input_length_)
                               : source.offset + static_cast<ptrdiff_t>(pixel % apart));
        weights_.push_back(source.weight);
        if (tap == 0 && axis.is_filled[pixel / apart]) filled_pixels_.push_back(pixel);
      }
    }
  }

  void blend(const void* input, BlendTap* taps, std::byte* to) const {
    auto* row = reinterpret_cast<float*>(taps + ceil_div(row_taps_, kTapsInLine) * kTapsInLine);
    kernels_.rows[spec_.input.type]({input, taps, keep_weighted_taps(taps, row_taps_), row,
                                     input_length_, spec_.input.zero_point, false});
    std::fill_n(row + input_length_, pixels_.channels, 0.0F);
    kernels::BlendPixels task = pixels_;
    task.input = row;
    task.offsets = offsets_.data();
    task.weights = weights_.data();
    task.output = to;
    kernels_.pixels[spec_.output.type](task);
    const size_t bytes = task.channels * element_size(spec_.output.type);
    for (const size_t pixel : filled_pixels_) spec_.fill(to + pixel * bytes, bytes);
  }

  InterpolationSpec spec_;
  const kernels::BlendKernels& kernels_;
  std::vector<AxisTaps<float>> outer_;
  size_t rows_ = 1;
  size_t row_taps_ = 1;
  size_t input_length_ = 0;
  kernels::BlendPixels pixels_ = {};
  std::vector<ptrdiff_t> offsets_;
  std::vector<float> weights_;
  std::vector<size_t> filled_pixels_;
  WorkspaceLayout workspace_;
};

}  // namespace

Step interpolation_step(const InterpolationSpec& spec, const Shape& input,
                        std::span<const InterpolatedAxis> axes, const kernels::Table& table) {
  require(!input.empty() && element_count(input) > 0, "cannot resize an input of shape ", input);
  const DefaultFloatMode mode;
  Shape output = input;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (!axes[axis].positions.empty()) output[axis] = std::ssize(axes[axis].positions);
  }
  if (spec.input.type == DType::f64) return fallback_step(spec, input, output, axes, table);
  check_compute_type(spec.input.type);
  check_compute_type(spec.output.type);
  Interpolation interpolation(spec, input, axes, table);
  return {.output_shape = std::move(output),
          .kernel = text("blend/", table.isa),
          .workspace = interpolation.workspace(),
          .run = std::move(interpolation)};
}

}  // namespace lowbit::ops
