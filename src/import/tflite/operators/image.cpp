// Pools, resizing, padding, and moving blocks of pixels to other axes.
#include <algorithm>
#include <cmath>

#include "builder/terms.h"
#include "import/tflite/operators/operators.h"
#include "import/tflite/operators/windows.h"
#include "nodes/image/image.h"
#include "tensor/strided.h"

namespace lowbit::tflite {
namespace {

constexpr int kPoolActivation = 5;

ops::Window pool_window(const Table& options) {
  enum { kWidth = 3, kHeight };
  ops::Window window = planar_window(options);
  window.kernel = {options.integer(kHeight), options.integer(kWidth)};
  return window;
}

Value* average(Operation& op, Value* x) {
  const ops::Window window = pool_window(op.options);
  Value* pooled = op.add(average_pool_op(window, /*count_include_pad=*/false), {x});
  const auto is_whole = [&](int64_t axis) {
    return pooled->type.dimension(axis) == 1 &&
           x->type.dimension(axis) == window.kernel[static_cast<size_t>(axis) - 1];
  };
  return is_whole(1) && is_whole(2) ? reduce(op, ops::Accumulation::mean, x, {1, 2}) : pooled;
}

void import_average_pool(Operation& op) {
  op.set_real(op.activated(average(op, op.floats(0)), kPoolActivation));
}

void import_l2_pool(Operation& op) {
  Value* x = op.floats(0);
  Value* norm = apply(op, {UnaryFunction::sqrt}, average(op, times(op, x, x)));
  op.set_real(op.activated(norm, kPoolActivation));
}

// The list that `pad_op` takes, from a pair for each axis.
Value* margins(Operation& op, size_t input) {
  Value* pairs = reshape(op, op.indices(input), {-1, 2});
  return settled(reshape(op, transpose(op, pairs, {1, 0}), {-1}));
}

// PyTorch's padded maximum becomes a PADV2 with the least value, and a pool without padding. This
// gives the window that padding, and returns the image before it; or else null.
Value* before_least_padding(Operation& op, ops::Window& window) {
  const OperatorInfo* source = op.slot(0).source;
  if (!source || source->name != "PADV2" || window.auto_pad != ops::AutoPad::none) return nullptr;
  Operation pad(op.scope(), *source, op.origin(), Part::real);
  const Value* fill = settled(pad.stored(2));
  const Value* list = margins(pad, 1);
  if (!fill->constant || fill->type.size() != 1 || !list->constant || list->type.size() != 8 ||
      pad.input_info(0).encoding() != op.input_info(0).encoding()) {
    return nullptr;
  }
  const DType type = fill->type.dtype;
  const double least = is_8_bit(type) ? static_cast<double>(range_of(type).min) : -HUGE_VAL;
  const Ints pads = integers_of(&*list->constant);
  for (size_t i = 0; i < pads.size(); ++i) {
    const size_t axis = i % 4;
    if (pads[i] < 0 || pads[i] >= (axis == 1 || axis == 2 ? window.kernel[axis - 1] : 1))
      return nullptr;
  }
  if (fill->constant->item() != least) return nullptr;
  window.padding = {pads[1], pads[2], pads[5], pads[6]};
  return pad.floats(0);
}

void import_max_pool(Operation& op) {
  ops::Window window = pool_window(op.options);
  Value* unpadded = before_least_padding(op, window);
  Value* pooled = op.add(max_pool_op(window), {unpadded ? unpadded : op.floats(0)});
  op.set_real(op.activated(pooled, kPoolActivation));
}

void import_pad(Operation& op) {
  Value* x = op.real(0);
  Value* fill = op.has_input(2) ? op.real(2) : nullptr;
  check_same_type(x, fill, "the padding's value");
  op.set_real(op.add(pad_op(PadMode::constant), {x, margins(op, 1), fill}));
}

void import_mirror_pad(Operation& op) {
  const bool repeats_edge = op.options.flag(0);
  Value* x = op.stored(0);
  if (!repeats_edge) return op.set(op.add(pad_op(PadMode::reflect), {x, margins(op, 1)}));
  const Ints pairs = op.integers(1);
  require(pairs.size() == 2 * op.rank(0), "the padding ", pairs, " needs a pair for each axis");
  for (size_t i = 0; i < pairs.size(); i += 2) {
    const auto axis = static_cast<int64_t>(i / 2);
    const int64_t size = x->type.dimension(axis);
    const auto [least, most] = std::minmax(pairs[i], pairs[i + 1]);
    require(least >= 0 && most <= (size == kUnknown ? INT32_MAX : size), "the padding ", pairs,
            " is negative, or more than can be mirrored");
    std::vector parts = {x};
    if (pairs[i] > 0) parts.insert(parts.begin(), slice(op, x, axis, pairs[i] - 1, INT64_MIN, -1));
    if (pairs[i + 1] > 0) parts.push_back(slice(op, x, axis, -1, -1 - pairs[i + 1], -1));
    x = concat(op, parts, axis);
  }
  op.set(x);
}

Value* resized(Operation& op, Value* x, ResizeOptions options) {
  options.axes = ops::vector_tensor(Ints{1, 2});
  return op.add(resize_op(options), {x, nullptr, nullptr, op.list(1)});
}

void import_resize_bilinear(Operation& op) {
  enum { kAlignsCorners = 2, kHalfPixel };
  ResizeOptions options = {ResizeMode::linear};
  if (op.options.flag(kHalfPixel)) options.mapping = Mapping::half_pixel;
  if (op.options.flag(kAlignsCorners)) options.mapping = Mapping::align_corners;
  op.set_real(resized(op, op.floats(0), options));
}

void import_resize_nearest(Operation& op) {
  enum { kAlignsCorners, kHalfPixel };
  ResizeOptions options = {.mode = ResizeMode::nearest, .rounding = Rounding::floor};
  if (op.options.flag(kHalfPixel)) options.mapping = Mapping::tf_half_pixel_for_nn;
  if (op.options.flag(kAlignsCorners)) {
    if (op.options.flag(kHalfPixel)) {
      fail(ErrorCode::unsupported, "it cannot align both the corners and the centres of pixels");
    }
    options.mapping = Mapping::align_corners;
    options.rounding = Rounding::prefer_ceil;
  }
  op.set(resized(op, op.stored(0), options));
}

// The layout pass cancels the two transposes.
Value* as_channels_first(Builder& g, NewOp op, Value* x) {
  return to_channels_last(g, g.add(std::move(op), {to_channels_first(g, x)}));
}

template <bool ToSpace>
void import_block_shuffle(Operation& op) {
  op.set(as_channels_first(op, block_shuffle_op({op.options.integer(0), false, ToSpace}),
                           op.stored(0)));
}

void import_response_normalization(Operation& op) {
  enum { kRadius, kBias, kAlpha, kBeta };
  const int64_t size = 2 * op.options.integer(kRadius) + 1;
  const ops::ResponseSpec spec = {size, op.options.number<float>(kAlpha) * static_cast<float>(size),
                                  op.options.number<float>(kBeta), op.options.number<float>(kBias)};
  op.set_real(as_channels_first(op, response_normalization_op(spec), op.floats(0)));
}

// The inputs of both operators below are the image, the blocks' sizes, and a margin for each side.
struct BatchBlocks {
  Ints sizes;
  int64_t count;

  explicit BatchBlocks(Operation& op) : sizes(op.integers(1)), count(element_count(sizes)) {
    require(count > 0 && op.rank(0) == sizes.size() + 2, "the blocks ", sizes,
            " do not suit an input of rank ", op.rank(0));
  }

  Ints axes() const {
    Ints spatial(sizes.size());
    for (size_t i = 0; i < spatial.size(); ++i) spatial[i] = static_cast<int64_t>(i) + 1;
    return spatial;
  }

  // From [batch, rows, block's rows, columns, block's columns, channels] to the blocks' axes first.
  AxisOrder order() const {
    AxisOrder within;
    AxisOrder rest = {0};
    for (int i = 0; i < std::ssize(sizes); ++i) {
      rest.push_back(2 * i + 1);
      within.push_back(2 * i + 2);
    }
    within.insert(within.end(), rest.begin(), rest.end());
    within.push_back(static_cast<int>(within.size()));
    return within;
  }
};

void import_space_to_batch(Operation& op) {
  const BatchBlocks blocks(op);
  Value* x = op.add(pad_op(PadMode::constant),
                    {op.real(0), margins(op, 2), nullptr, list_of(op, blocks.axes())});
  std::vector split = {size_of(op, x, 0)};
  std::vector joined = {times(op, split[0], list_of(op, {blocks.count}))};
  for (const int64_t axis : blocks.axes()) {
    Value* block = list_of(op, {blocks.sizes[static_cast<size_t>(axis) - 1]});
    joined.push_back(over(op, size_of(op, x, axis), block));
    split.insert(split.end(), {joined.back(), block});
  }
  split.push_back(size_of(op, x, -1));
  joined.push_back(split.back());
  Value* moved = transpose(op, reshape_to_sizes(op, x, split), blocks.order());
  op.set_real(reshape_to_sizes(op, moved, joined));
}

void import_batch_to_space(Operation& op) {
  const BatchBlocks blocks(op);
  Value* x = op.stored(0);
  std::vector<Value*> split;
  for (const int64_t size : blocks.sizes) split.push_back(list_of(op, {size}));
  std::vector joined = {over(op, size_of(op, x, 0), list_of(op, {blocks.count}))};
  split.push_back(joined[0]);
  for (const int64_t axis : blocks.axes()) {
    split.push_back(size_of(op, x, axis));
    joined.push_back(times(op, split.back(), split[static_cast<size_t>(axis) - 1]));
  }
  split.push_back(size_of(op, x, -1));
  joined.push_back(split.back());
  Value* moved = transpose(op, reshape_to_sizes(op, x, split), inverse_order(blocks.order()));
  Value* crops = settled(negated(op, margins(op, 2)));
  op.set(op.add(pad_op(PadMode::edge),
                {reshape_to_sizes(op, moved, joined), crops, nullptr, list_of(op, blocks.axes())}));
}

}  // namespace

std::vector<Operator> image_operators() {
  return {
      {"AVERAGE_POOL_2D", import_average_pool},
      {"BATCH_TO_SPACE_ND", import_batch_to_space},
      {"DEPTH_TO_SPACE", import_block_shuffle<true>},
      {"L2_POOL_2D", import_l2_pool},
      {"LOCAL_RESPONSE_NORMALIZATION", import_response_normalization},
      {"MAX_POOL_2D", import_max_pool},
      {"MIRROR_PAD", import_mirror_pad},
      {"PAD", import_pad},
      {"PADV2", import_pad},
      {"RESIZE_BILINEAR", import_resize_bilinear},
      {"RESIZE_NEAREST_NEIGHBOR", import_resize_nearest},
      {"SPACE_TO_BATCH_ND", import_space_to_batch},
      {"SPACE_TO_DEPTH", import_block_shuffle<false>},
  };
}

}  // namespace lowbit::tflite
