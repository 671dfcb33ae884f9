// Convolutions and matrix products.
#include <algorithm>

#include "builder/terms.h"
#include "import/tflite/operators/operators.h"
#include "import/tflite/operators/weights.h"
#include "import/tflite/operators/windows.h"
#include "nodes/conv/conv.h"
#include "nodes/matmul/matmul.h"

namespace lowbit::tflite {
namespace {

// The inputs of all but the transposed convolutions.
enum ProductInput : size_t { kData, kWeights, kBias };

Value* convolve(Operation& op, const ops::Window& window, int64_t groups, const AxisOrder& order) {
  return op.add(
      convolution_op(window, groups, DType::f32),
      {op.floats(kData), real_weights(op, kWeights, order), real_bias(op, kBias, kData, kWeights)});
}

Value* with_bias(Operation& op, Value* product) {
  Value* bias = real_bias(op, kBias, kData, kWeights);
  return apply_fitting(op, BinaryFunction::add, product, bias, "the bias");
}

void import_conv_2d(Operation& op) {
  enum { kActivation = 3, kDilationWidth, kDilationHeight };
  ops::Window window = planar_window(op.options);
  window.dilations = {op.options.integer(kDilationHeight, 1),
                      op.options.integer(kDilationWidth, 1)};
  const int64_t channels = op.size(kData, -1);
  const int64_t of_group = op.size(kWeights, -1);
  // With a placeholder for the channels there is one group.
  const int64_t groups = of_group > 0 && channels > of_group ? channels / of_group : 1;
  Value* dynamic = dynamic_convolution(op, window, groups);
  Value* result = dynamic ? with_bias(op, dynamic) : convolve(op, window, groups, {0, 3, 1, 2});
  op.set_real(op.activated(result, kActivation));
}

// Its multiplier follows from the shapes, and some converters write a wrong one.
void import_depthwise_conv_2d(Operation& op) {
  enum { kActivation = 4, kDilationWidth, kDilationHeight };
  ops::Window window = planar_window(op.options);
  window.dilations = {op.options.integer(kDilationHeight, 1),
                      op.options.integer(kDilationWidth, 1)};
  op.set_real(op.activated(convolve(op, window, op.size(kData, -1), {3, 0, 1, 2}), kActivation));
}

constexpr int kVolumeActivation = 4;

ops::Window volume_window(const Table& options) {
  enum { kPadding, kStrideD, kStrideW, kStrideH, kDilationD = 5, kDilationW, kDilationH };
  return {
      .strides = {options.integer(kStrideD), options.integer(kStrideH), options.integer(kStrideW)},
      .dilations = {options.integer(kDilationD, 1), options.integer(kDilationH, 1),
                    options.integer(kDilationW, 1)},
      .auto_pad = options.flag(kPadding) ? ops::AutoPad::none : ops::AutoPad::same_upper};
}

void import_conv_3d(Operation& op) {
  Value* result = convolve(op, volume_window(op.options), 1, {4, 3, 0, 1, 2});
  op.set_real(op.activated(result, kVolumeActivation));
}

// Its inputs are the output's shape, the weights, the data and the bias.
void convolve_transposed(Operation& op, const ops::Window& window, const AxisOrder& order,
                         int activation) {
  enum { kShape, kFilters, kImage, kImageBias };
  const std::vector inputs = {op.floats(kImage), real_weights(op, kFilters, order),
                              real_bias(op, kImageBias, kImage, kFilters)};
  Value* wanted = op.list(kShape);
  // A shape that is computed is mostly free only in its batch.
  const Shape shape =
      wanted->constant ? integers_of(&*wanted->constant) : op.output_info().signature;
  ops::TransposedWindow transposed = {window};
  if (shape.size() == order.size() &&
      std::count(shape.begin() + 1, shape.end() - 1, kUnknown) == 0) {
    transposed.output_sizes.assign(shape.begin() + 1, shape.end() - 1);
    transposed.window.auto_pad = ops::AutoPad::same_upper;
    return op.set_real(
        op.activated(op.add(transposed_convolution_op(transposed, 1), inputs), activation));
  }
  // The result is cut from the largest that the input allows: all that the windows cover, and less
  // than a stride more. What is covered but not wanted goes from both ends.
  transposed.window.auto_pad = ops::AutoPad::none;
  Ints more = {0};
  for (const int64_t stride : window.strides) more.push_back(stride - 1);
  transposed.output_padding.assign(more.begin() + 1, more.end());
  more.push_back(0);
  Value* largest = op.add(transposed_convolution_op(transposed, 1), inputs);
  Value* covered = minus(op, op.add(shape_op(), {largest}), list_of(op, more));
  Value* excess = with_number(op, BinaryFunction::maximum, minus(op, covered, wanted), 0);
  Value* starts = with_number(op, BinaryFunction::divide, excess, 2);
  op.set_real(
      op.activated(op.add(slice_op(), {largest, starts, plus(op, starts, wanted)}), activation));
}

void import_transpose_conv(Operation& op) {
  constexpr int kActivation = 3;
  convolve_transposed(op, planar_window(op.options), {3, 0, 1, 2}, kActivation);
}

void import_conv_3d_transpose(Operation& op) {
  convolve_transposed(op, volume_window(op.options), {4, 3, 0, 1, 2}, kVolumeActivation);
}

// The data is cut into rows as long as the weights', whatever its shape.
void import_fully_connected(Operation& op) {
  enum { kActivation, kIsShuffled, kKeepsAxes };
  if (op.options.flag(kIsShuffled))
    fail(ErrorCode::unsupported, "shuffled weights are not supported");
  const int64_t depth = op.size(kWeights, 1);
  const bool keeps_axes = op.options.flag(kKeepsAxes);
  Value* x = op.floats(kData);
  if (!keeps_axes && x->type.dimension(-1) != depth) x = reshape(op, x, {-1, depth});
  Value* result = op.activated(with_bias(op, times_weights(op, x, true)), kActivation);
  if (!keeps_axes && !result->type.has_rank(2)) {
    result = op.views().simplified(op, reshape(op, result, {-1, op.size(kWeights, 0)}));
  }
  op.set_real(result);
}

Value* swap_last_axes(Builder& g, Value* x) {
  const auto order = [](size_t rank) {
    require(rank >= 2, "an input has rank ", rank, ", but must hold matrices");
    AxisOrder swapped = identity_order(rank);
    std::swap(swapped[rank - 2], swapped[rank - 1]);
    return swapped;
  };
  return g.add(transpose_by(order), {x});
}

// Whether `a` and `b` are reshapes that regroup the same batch axes in the same way.
bool share_batches(const Views& views, Value* a, Value* b) {
  const std::array values = {a, b, views.source(a), views.source(b)};
  std::array<Shape, values.size()> batches;
  std::array<Shape, values.size()> matrices;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!has_known_shape(values[i]) || values[i]->type.shape->size() < 2) return false;
    const Shape& shape = *values[i]->type.shape;
    batches[i].assign(shape.begin(), shape.end() - 2);
    matrices[i].assign(shape.end() - 2, shape.end());
  }
  return batches[0] == batches[1] && batches[2] == batches[3] && matrices[0] == matrices[2] &&
         matrices[1] == matrices[3];
}

void import_batch_matmul(Operation& op) {
  enum { kSwapsFirst, kSwapsSecond };
  const auto oriented = [&](Value* x, int field) {
    return op.options.flag(field) ? swap_last_axes(op, x) : x;
  };
  Value* a = op.real(0);
  if (a->type.dtype == DType::f32 && op.packed(1)->type.has_rank(2)) {
    return op.set_real(times_weights(op, oriented(a, kSwapsFirst), op.options.flag(kSwapsSecond)));
  }
  Value* b = op.real(1);
  Views& views = op.views();
  const bool sees_through = share_batches(views, a, b);
  Value* left = oriented(sees_through ? views.source(a) : a, kSwapsFirst);
  Value* product = matmul(op, left, oriented(sees_through ? views.source(b) : b, kSwapsSecond));
  if (sees_through) {
    Shape shape = *a->type.shape;
    std::copy_n(product->type.shape->end() - 2, 2, shape.end() - 2);
    product = views.reshaped(op, product, shape);
  }
  op.set_real(product);
}

}  // namespace

std::vector<Operator> product_operators() {
  return {
      {"BATCH_MATMUL", import_batch_matmul},
      {"CONV_2D", import_conv_2d},
      {"CONV_3D", import_conv_3d},
      {"CONV_3D_TRANSPOSE", import_conv_3d_transpose},
      {"DEPTHWISE_CONV_2D", import_depthwise_conv_2d},
      {"FULLY_CONNECTED", import_fully_connected},
      {"TRANSPOSE_CONV", import_transpose_conv},
  };
}

}  // namespace lowbit::tflite
