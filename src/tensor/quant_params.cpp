// Parameters are seen as a grid with the tensor's rank and an entry for each channel or block. A
// view of the tensor, such as a slice or a transpose, takes the matching view of that grid.
#include "tensor/quant_params.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "base/float_mode.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"
#include "tensor/strided.h"

namespace lowbit {
namespace {

size_t axis_of(const QuantParams& params) { return static_cast<size_t>(params.axis()); }

/// The shape of the parameters themselves, with 1 along the axes that share them.
Shape grid_shape(const QuantParams& params, const Shape& shape) {
  const size_t axis = normalize_axis(params.axis(), shape.size());
  const bool blocked = params.granularity() == Granularity::per_block;
  Shape grid = blocked ? shape : Shape(shape.size(), 1);
  grid[axis] = blocked ? ceil_div(shape[axis], params.block_size()) : shape[axis];
  return grid;
}

QuantParams with_values(const QuantParams& like, std::vector<double> scales,
                        std::vector<int64_t> zero_points, size_t axis) {
  return like.granularity() == Granularity::per_block
             ? QuantParams::per_block(std::move(scales), std::move(zero_points),
                                      static_cast<int>(axis), like.block_size())
             : QuantParams::per_channel(std::move(scales), std::move(zero_points),
                                        static_cast<int>(axis));
}

/// The parameters in a strided view of their grid.
QuantParams gather(const QuantParams& params, const Shape& grid, const Strides& strides,
                   int64_t first, size_t axis) {
  std::vector<double> scales;
  std::vector<int64_t> zero_points;
  for_each_offset(
      merge_axes(grid, strides, strides), 0, element_count(grid), [&](int64_t offset, int64_t) {
        scales.push_back(params.scales()[static_cast<size_t>(first + offset)]);
        zero_points.push_back(params.zero_points()[static_cast<size_t>(first + offset)]);
      });
  return with_values(params, std::move(scales), std::move(zero_points), axis);
}

/// The blocks that a range of elements along the blocked axis falls in.
AxisRange blocks_of(AxisRange range, int64_t block_size) {
  if (block_size == 1 || range.count == 0) return range;
  const int64_t first = range.start / block_size;
  const int64_t last = (range.start + (range.count - 1) * range.step) / block_size;
  require(first == last || (range.step == 1 && range.start % block_size == 0),
          "a slice across blocks of ", block_size, " must start at a block's edge with step 1, but",
          " starts at ", range.start, " with step ", range.step);
  return {range.axis, first, last - first + 1, 1};
}

}  // namespace

QuantParams::QuantParams(Granularity granularity, std::vector<double> scales,
                         std::vector<int64_t> zero_points, int axis, int64_t block_size)
    : granularity_(granularity),
      values_(std::make_shared<Values>(Values{std::move(scales), std::move(zero_points)})),
      axis_(axis),
      block_size_(block_size) {
  require(values_->scales.size() == values_->zero_points.size(), "there are ",
          values_->scales.size(), " scales, but ", values_->zero_points.size(), " zero points");
  for (const double scale : values_->scales) {
    require(std::abs(scale) <= std::numeric_limits<float>::max(), "a scale is ", scale,
            ", but must be a finite f32 value");
  }
}

QuantParams QuantParams::per_tensor(double scale, int64_t zero_point) {
  return {Granularity::per_tensor, {scale}, {zero_point}, 0, 0};
}

QuantParams QuantParams::per_channel(std::vector<double> scales, std::vector<int64_t> zero_points,
                                     int axis) {
  return {Granularity::per_channel, std::move(scales), std::move(zero_points), axis, 0};
}

QuantParams QuantParams::per_block(std::vector<double> scales, std::vector<int64_t> zero_points,
                                   int axis, int64_t block_size) {
  require(block_size > 0, "the block size is ", block_size, ", but must be positive");
  return {Granularity::per_block, std::move(scales), std::move(zero_points), axis, block_size};
}

QuantParams QuantParams::from_range(double min, double max, DType type, bool symmetric) {
  const DefaultFloatMode mode;
  constexpr double kLargest = std::numeric_limits<float>::max();
  require(min <= max && min >= -kLargest && max <= kLargest, "the range from ", min, " to ", max,
          " must be in order, and finite in f32");
  const IntegerRange range = quantized_range(type);
  const int64_t middle = (range.min + range.max + 1) / 2;
  const double low = std::min(min, 0.0);
  const double high = std::max(max, 0.0);
  const double step = symmetric ? std::max(-low, high) / static_cast<double>(range.max - middle)
                                : (high - low) / static_cast<double>(range.max - range.min);
  // A normal scale has a finite reciprocal.
  const double scale =
      low == high ? 1.0F : std::max(static_cast<float>(step), std::numeric_limits<float>::min());
  if (symmetric) return per_tensor(scale, middle);
  const auto below_zero = static_cast<int64_t>(std::nearbyint(-low / scale));
  return per_tensor(scale, std::min(range.min + below_zero, range.max));
}

double QuantParams::scale() const {
  require(granularity_ == Granularity::per_tensor,
          "there is no single scale: the parameters are per channel or per block");
  return scales()[0];
}

int64_t QuantParams::zero_point() const {
  require(granularity_ == Granularity::per_tensor,
          "there is no single zero point: the parameters are per channel or per block");
  return zero_points()[0];
}

bool QuantParams::operator==(const QuantParams& other) const noexcept {
  return granularity_ == other.granularity_ && axis_ == other.axis_ &&
         block_size_ == other.block_size_ && values_->scales == other.values_->scales &&
         values_->zero_points == other.values_->zero_points;
}

IntegerRange quantized_range(DType type) {
  require(!is_float(type) && !is_minifloat(type) && bit_width(type) <= 32 && type != DType::u32 &&
              type != DType::boolean,
          type, " is not a quantized type; use u8, s8, u16, s16, s32, u4, s4, u2 or s2");
  return range_of(type);
}

void check_zero_points(const QuantParams& params, DType type) {
  const IntegerRange range = quantized_range(type);
  for (const int64_t zero_point : params.zero_points()) {
    require(zero_point >= range.min && zero_point <= range.max, "a zero point is ", zero_point,
            ", but ", type, " holds ", range.min, " to ", range.max);
  }
}

void check_positive_scales(const QuantParams& params) {
  for (const double scale : params.scales()) {
    require(scale > std::numeric_limits<float>::denorm_min() / 2.0, "a scale is ", scale,
            ", but quantizing needs one that is positive in f32");
  }
}

void check_fit(const QuantParams& params, const Shape& shape) {
  if (params.granularity() == Granularity::per_tensor) return;
  const int64_t needed = element_count(grid_shape(params, shape));
  require(needed == std::ssize(params.scales()), "there are ", params.scales().size(),
          " scales, but the shape ", shape, " has ", needed,
          params.granularity() == Granularity::per_block ? " blocks" : " channels", " along axis ",
          params.axis());
}

QuantParams on_axis(const QuantParams& params, size_t axis) {
  return with_values(params, {params.scales().begin(), params.scales().end()},
                     {params.zero_points().begin(), params.zero_points().end()}, axis);
}

QuantParams slice_params(const QuantParams& params, const Shape& shape, AxisRange range) {
  const bool blocked = params.granularity() == Granularity::per_block;
  const bool along = range.axis == axis_of(params);
  if (params.granularity() == Granularity::per_tensor || (!blocked && !along)) return params;
  if (blocked && along) range = blocks_of(range, params.block_size());
  Shape grid = grid_shape(params, shape);
  Strides strides = row_major_strides(grid);
  const int64_t first = range.start * strides[range.axis];
  grid[range.axis] = range.count;
  strides[range.axis] *= range.step;
  return gather(params, grid, strides, first, axis_of(params));
}

QuantParams squeeze_params(const QuantParams& params, const Shape& shape, size_t axis) {
  if (params.granularity() == Granularity::per_tensor) return params;
  if (axis != axis_of(params)) {
    return on_axis(params, axis_of(params) - (axis < axis_of(params) ? 1 : 0));
  }
  if (params.granularity() == Granularity::per_channel || shape.size() == 1) {
    return QuantParams::per_tensor(params.scales()[0], params.zero_points()[0]);
  }
  // Each remaining element comes from a block of its own.
  return QuantParams::per_block({params.scales().begin(), params.scales().end()},
                                {params.zero_points().begin(), params.zero_points().end()}, 0, 1);
}

QuantParams permute_params(const QuantParams& params, const Shape& shape,
                           std::span<const int> order) {
  if (params.granularity() == Granularity::per_tensor) return params;
  const Shape grid = grid_shape(params, shape);
  return gather(params, permuted(grid, order), permuted(row_major_strides(grid), order), 0,
                static_cast<size_t>(inverse_order(order)[axis_of(params)]));
}

QuantParams reshape_params(const QuantParams& params, const Shape& shape, const Shape& target) {
  if (params.granularity() == Granularity::per_tensor) return params;
  const size_t axis = axis_of(params);
  const int64_t outer = element_count(std::span(shape).first(axis));
  for (size_t candidate = 0; candidate < target.size(); ++candidate) {
    if (target[candidate] == shape[axis] &&
        element_count(std::span(target).first(candidate)) == outer) {
      return on_axis(params, candidate);
    }
  }
  fail(ErrorCode::invalid_argument, "reshaping ", shape, " to ", target,
       " would split or merge axis ", axis, ", along which the tensor is quantized");
}

}  // namespace lowbit
