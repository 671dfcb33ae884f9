// Tap `t` carries input cell `i` to cell `i * stride + t * dilation`. The taps that agree modulo
// the stride form a phase: an ordinary convolution with those taps reversed, whose results lie a
// stride apart in the output. So no product is spent on a zero, and each output is rounded once.
// Phases with kernels of one shape are stacked as the output channels of one convolution.
#include "ops/conv/transposed_convolution.h"

#include <algorithm>
#include <numeric>

#include "base/memory_account.h"
#include "base/parallel.h"
#include "ops/chain.h"
#include "ops/copy/movement.h"
#include "ops/elementwise/cast.h"
#include "ops/matmul/matmul.h"
#include "ops/packing_memo.h"
#include "ops/run_once.h"
#include "tensor/dtype.h"
#include "tensor/strided.h"

namespace lowbit::ops {
namespace {

// About what a phase takes beside its weights: in a stack, and as a convolution of its own.
constexpr size_t kStackedPhaseBytes = 256;
constexpr size_t kLonePhaseBytes = 4096;
// A strip's results, and its output, stay in the second-level cache.
constexpr size_t kStripBytes = size_t{128} << 10;
constexpr int64_t kLeastStrips = 8;

int64_t item_or(const std::vector<int64_t>& list, size_t index, int64_t fallback) {
  return list.empty() ? fallback : list[index];
}

/// The output pixel that no tap reaches.
Tensor bias_pixel(const Tensor& weights, const ProductSpec& spec, const kernels::Table& table) {
  const int64_t channels = weights.shape()[0];
  if (channels == 0) return Tensor::empty(spec.output.type, {0});
  const auto product = prepare_matmul(filled(weights.dtype(), {channels, 1}, 0), spec, table);
  return run_once(*product, filled(spec.input.type, {1}, spec.input.zero_point), spec.output.type);
}

/// The spec for `count` copies of the output channels.
ProductSpec repeated(ProductSpec spec, int64_t count) {
  const auto repeat = [count](auto& list) {
    const auto once = list;
    for (int64_t i = 1; i < count && once.size() > 1; ++i)
      list.insert(list.end(), once.begin(), once.end());
  };
  repeat(spec.weight_scales);
  repeat(spec.weight_zero_points);
  for (std::vector<float>* list : {&spec.map.offset, &spec.map.scale, &spec.map.shift}) {
    if (!list->empty()) *list = elements_as<float>(repeat_vector(vector_tensor(*list), count));
  }
  for (Tensor& list : spec.activation.constants) {
    if (list.size() > 1) list = repeat_vector(list.reshape({list.size()}), count);
  }
  if (spec.bias) spec.bias = repeat_vector(*spec.bias, count);
  return spec;
}

/// Copies `count` pixels. The loops and the first offsets count pixels.
struct PixelCopy {
  std::vector<CopyAxis> loops;
  int64_t count;
  int64_t from;
  int64_t to;
  size_t bytes;

  void run(const std::byte* source, std::byte* destination, Executor& executor) const {
    const auto size = static_cast<int64_t>(bytes);
    const auto copy = [&](int64_t source_offset, int64_t destination_offset, CopyAxis run) {
      copy_items(destination + (to + destination_offset) * size, run.to * size,
                 source + (from + source_offset) * size, run.from * size, bytes,
                 static_cast<size_t>(run.size));
    };
    parallel_ranges(executor, static_cast<size_t>(count), kGrainBytes / bytes,
                    [&](size_t begin, size_t end, int) {
                      for_each_run(loops, static_cast<int64_t>(begin), static_cast<int64_t>(end),
                                   copy);
                    });
  }
};

class TransposedConvolution final : public PreparedProduct {
 public:
  TransposedConvolution(const Tensor& weights, TransposedWindow window, int64_t groups,
                        const ProductSpec& product, const kernels::Table& table)
      : PreparedProduct(0, static_cast<size_t>(weights.shape()[0]), product),
        window_(std::move(window)),
        input_type_(product.input.type),
        weight_shape_(weights.shape()),
        input_channels_(checked_mul(groups, weight_shape_.back())),
        bias_(bias_pixel(weights, product, table)) {
    Shape counts;
    std::vector<int64_t> dilations;
    for (size_t axis = 0; axis < rank(); ++axis) {
      const int64_t common = std::gcd(stride(axis), dilation(axis));
      tap_strides_.push_back(stride(axis) / common);
      dilations.push_back(dilation(axis) / common);
      counts.push_back(std::min(tap_strides_[axis], window_.window.kernel[axis]));
    }
    check_memory(static_cast<size_t>(element_count(counts)),
                 groups == 1 ? kStackedPhaseBytes : kLonePhaseBytes);
    for (int64_t index = 0; index < element_count(counts); ++index) {
      Phase phase;
      int64_t rest = index;
      for (const int64_t count : counts) {
        phase.push_back(rest % count);
        rest /= count;
      }
      stack_for(taps_of(phase, weights).shape(), groups).phases.push_back(phase);
    }
    for (Stack& stack : stacks_) {
      Window full{.dilations = dilations};
      for (size_t i = 0; i < 2 * rank(); ++i) {
        full.padding.push_back(checked_mul(stack.shape[1 + i % rank()] - 1, dilations[i % rank()]));
      }
      stack.convolution =
          prepare_convolution(stacked_taps(stack, weights),
                              {full, groups, repeated(product, std::ssize(stack.phases))}, table);
    }
  }

  Shape output_shape(const Shape& input) const override {
    require(input.size() == rank() + 2, "the input has rank ", input.size(),
            ", but the weights have rank ", rank() + 2);
    require(input.back() == input_channels_, "the input has ", input.back(),
            " channels, but the weights expect ", input_channels_);
    Shape output = {input[0]};
    for (size_t axis = 0; axis < rank(); ++axis) {
      output.push_back(crop_axis(window_, axis, input[axis + 1]).size);
    }
    output.push_back(weight_shape_[0]);
    return output;
  }

 private:
  Step plan(std::span<const Shape> inputs, const Shape& output) const override {
    const Shape& input = inputs[0];
    const int64_t rows = input[0] * input[1];
    const CroppedAxis cropped = crop_axis(window_, 0, input[1]);
    const bool are_rows_apart = window_.window.kernel[0] == stride(0) && dilation(0) == 1 &&
                                window_.output_sizes.empty() && cropped.first == 0 &&
                                cropped.size == input[1] * stride(0);
    if (!are_rows_apart || rows == 0 || element_count(input) == 0) return plan_whole(input, output);
    const size_t row_bytes = storage_size(bias_.dtype(), element_count(output) / rows);
    const auto strip_rows = static_cast<int64_t>(std::max<size_t>(kStripBytes / row_bytes, 1));
    // Each strip reads all the weights.
    const bool pays =
        rows >= kLeastStrips * strip_rows &&
        static_cast<size_t>(element_count(weight_shape_)) * sizeof(float) <= kStripBytes;
    return pays ? plan_strips(input, strip_rows, row_bytes) : plan_whole(input, output);
  }

  // Where no two input rows reach the same output, a few go at a time, so that the phases' results
  // are still in the cache when they move to their places.
  Step plan_strips(Shape input, int64_t strip_rows, size_t output_row_bytes) const {
    const int64_t rows = input[0] * input[1];
    const size_t input_row_bytes = storage_size(input_type_, element_count(input) / rows);
    const auto plan_rows = [&](int64_t count) {
      input[0] = 1;
      input[1] = count;
      return plan_whole(input, output_shape(input));
    };
    const int64_t strips = ceil_div(rows, strip_rows);
    const Step usual = plan_rows(strip_rows);
    const Step last = plan_rows(rows - (strips - 1) * strip_rows);
    const WorkspaceLayout workspace = {
        .per_thread = room_for_either(usual.workspace, last.workspace).size(1)};
    return {.kernel = usual.kernel,
            .operations = usual.operations * static_cast<double>(strips - 1) + last.operations,
            .workspace = workspace,
            .run = [=](const Buffers& buffers, Executor& executor) {
              parallel_for(executor, static_cast<size_t>(strips), [&](size_t strip, int thread) {
                const size_t row = strip * static_cast<size_t>(strip_rows);
                const void* from = input_bytes(buffers) + row * input_row_bytes;
                void* to = output_bytes(buffers) + row * output_row_bytes;
                (strip + 1 < static_cast<size_t>(strips) ? usual : last)
                    .run({{&from, 1}, {&to, 1}, workspace.thread_part(buffers.workspace, thread)},
                         calling_thread());
              });
            }};
  }

  Step plan_whole(const Shape& input, const Shape& output) const {
    const Shape pixels(output.begin(), output.end() - 1);
    const int64_t total = element_count(pixels);
    Step step{.kernel = "fill"};
    int64_t covered = 0;
    std::vector<Step> steps;
    for (size_t i = 0; i < stacks_.size() && element_count(input) > 0; ++i) {
      const Step convolution = stacks_[i].convolution->reshape({&input, 1});
      std::vector<PixelCopy> copies;
      for (size_t phase = 0; phase < stacks_[i].phases.size(); ++phase) {
        copies.push_back(placement(stacks_[i], phase, input, convolution.output_shape, pixels));
        covered += copies.back().count;
      }
      const auto place = [copies](const Buffers& buffers, Executor& executor) {
        for (const PixelCopy& copy : copies)
          copy.run(input_bytes(buffers), output_bytes(buffers), executor);
      };
      const Step& added = steps.emplace_back(
          chain_steps(convolution, 1, bias_.dtype(), {.kernel = "interleave", .run = place}));
      step.kernel = added.kernel;
      step.operations += added.operations;
      step.workspace = room_for_either(step.workspace, added.workspace);
    }
    const PixelCopy fill{{{total, 0, 1}}, covered < total ? total : 0, 0, 0, bias_.byte_size()};
    step.run = [this, fill, steps = std::move(steps)](const Buffers& buffers, Executor& executor) {
      if (fill.count > 0) {
        fill.run(static_cast<std::byte*>(bias_.raw_data()), output_bytes(buffers), executor);
      }
      for (const Step& phase : steps) phase.run(buffers, executor);
    };
    return step;
  }

  /// The first tap along each axis.
  using Phase = std::vector<int64_t>;

  struct Stack {
    Shape shape;  ///< Of the taps of each phase.
    std::vector<Phase> phases = {};
    std::unique_ptr<PreparedProduct> convolution = {};
  };

  size_t rank() const { return window_.window.kernel.size(); }
  int64_t stride(size_t axis) const { return item_or(window_.window.strides, axis, 1); }
  int64_t dilation(size_t axis) const { return item_or(window_.window.dilations, axis, 1); }

  Tensor taps_of(const Phase& phase, Tensor weights) const {
    for (size_t axis = 0; axis < rank(); ++axis) {
      const int along = static_cast<int>(axis) + 1;
      weights = weights.slice(along, phase[axis], INT64_MAX, tap_strides_[axis])
                    .slice(along, -1, INT64_MIN, -1);
    }
    return weights;
  }

  // Stacking would mix the channels of groups.
  Stack& stack_for(const Shape& shape, int64_t groups) {
    for (size_t i = 0; groups == 1 && i < stacks_.size(); ++i) {
      if (stacks_[i].shape == shape) return stacks_[i];
    }
    return stacks_.emplace_back(Stack{shape});
  }

  Tensor layer_of(const Tensor& stacked, size_t phase) const {
    const int64_t first = static_cast<int64_t>(phase) * weight_shape_[0];
    return stacked.slice(0, first, first + weight_shape_[0]);
  }

  Tensor stacked_taps(const Stack& stack, const Tensor& weights) const {
    Shape shape = stack.shape;
    shape[0] *= std::ssize(stack.phases);
    std::string recipe = text("stacked taps ", tap_strides_);
    for (const Phase& phase : stack.phases) recipe += text(phase);
    return memoized({weights}, recipe, [&] {
      Tensor stacked = Tensor::empty(weights.dtype(), shape);
      for (size_t i = 0; i < stack.phases.size(); ++i)
        layer_of(stacked, i).copy_from(taps_of(stack.phases[i], weights));
      return stacked;
    });
  }

  // Moves those of a phase's results that survive the cropping to their places among `pixels`.
  PixelCopy placement(const Stack& stack, size_t phase, const Shape& input, Shape results,
                      const Shape& pixels) const {
    results.back() = std::ssize(stack.phases);
    const Strides from = row_major_strides(results);
    results.pop_back();
    Strides to = row_major_strides(pixels);
    PixelCopy copy{.from = static_cast<int64_t>(phase), .bytes = bias_.byte_size()};
    for (size_t axis = 0; axis < rank(); ++axis) {
      const auto [first, size] = crop_axis(window_, axis, input[axis + 1]);
      const int64_t start = stack.phases[phase][axis] * dilation(axis) - first;
      const int64_t begin = ceil_div(std::max<int64_t>(-start, 0), stride(axis));
      const int64_t end =
          std::min(results[axis + 1], ceil_div(std::max<int64_t>(size - start, 0), stride(axis)));
      if (end <= begin) return copy;
      results[axis + 1] = end - begin;
      copy.from += begin * from[axis + 1];
      copy.to += (start + begin * stride(axis)) * to[axis + 1];
      to[axis + 1] *= std::min(stride(axis), size);
    }
    copy.loops = merge_axes(results, from, to);
    copy.count = element_count(results);
    return copy;
  }

  TransposedWindow window_;
  DType input_type_;
  Shape weight_shape_;
  int64_t input_channels_;
  Tensor bias_;
  std::vector<int64_t> tap_strides_;  // Between the taps of a phase.
  std::vector<Stack> stacks_;
};

}  // namespace

void check_window(const TransposedWindow& window) {
  check_window(window.window);
  const size_t rank = window.window.kernel.size();
  for (const std::vector<int64_t>* list : {&window.output_padding, &window.output_sizes}) {
    require(list->empty() ||
                (list->size() == rank && *std::min_element(list->begin(), list->end()) >= 0),
            "the output's ", list == &window.output_sizes ? "sizes " : "padding ", *list,
            " should be ", rank, " values, none negative");
  }
}

CroppedAxis crop_axis(const TransposedWindow& window, size_t axis, int64_t input) {
  const auto& [kernel, strides, dilations, padding, auto_pad, ceil_mode] = window.window;
  const int64_t stride = item_or(strides, axis, 1);
  const int64_t reach = checked_add(checked_mul(kernel[axis] - 1, item_or(dilations, axis, 1)), 1);
  const int64_t full = checked_add(checked_add(checked_mul(input - 1, stride), reach),
                                   item_or(window.output_padding, axis, 0));
  if (window.output_sizes.empty() && auto_pad == AutoPad::none) {
    const int64_t first = item_or(padding, axis, 0);
    const int64_t cropped = checked_add(first, item_or(padding, kernel.size() + axis, 0));
    require(cropped <= full, "the padding takes ", cropped, " cells from spatial axis ", axis,
            ", which has only ", full);
    return {first, full - cropped};
  }
  const int64_t size =
      window.output_sizes.empty() ? checked_mul(input, stride) : window.output_sizes[axis];
  const int64_t cropped = std::max(full, size) - size;
  return {auto_pad == AutoPad::same_upper ? cropped / 2 : cropped - cropped / 2, size};
}

std::unique_ptr<PreparedProduct> prepare_transposed_convolution(const Tensor& weights,
                                                                const TransposedWindow& window,
                                                                int64_t groups,
                                                                const ProductSpec& product,
                                                                const kernels::Table& table) {
  check_window(window);
  return std::make_unique<TransposedConvolution>(weights, window, groups, product, table);
}

}  // namespace lowbit::ops
