#include "nodes/image/resize_geometry.h"

#include <cmath>
#include <limits>

#include "base/float_mode.h"

namespace lowbit::nodes {
namespace {

int64_t checked_size(double size) {
  if (!(size < 0x1p62)) fail(ErrorCode::limit_exceeded, "a resized axis has ", size, " cells");
  return static_cast<int64_t>(size);
}

// The product is rounded to f32, as the scale was, so that 10 cells times 0.7 are 7.
void apply_scale(ResizedAxis& axis, float scale) {
  require(scale > 0 && std::isfinite(scale), "the scale ", scale, " must be positive and finite");
  axis.numerator = scale;
  if (axis.input == kUnknown) return;
  const double size = static_cast<double>(axis.input) * scale;
  axis.output = checked_size(size < 0x1p23 ? static_cast<float>(size) : size);
}

void apply_size(ResizedAxis& axis, int64_t size) {
  require(size >= 0 && (size == 0 || axis.input != 0), "cannot resize an axis of size ", axis.input,
          " to ", size);
  axis.output = size;
  axis.numerator = static_cast<double>(size);
  axis.denominator = static_cast<double>(axis.input);
}

void keep_aspect(std::vector<ResizedAxis>& axes, const ResizeRequest& request) {
  ResizedAxis chosen = axes[static_cast<size_t>(request.axes[0])];
  bool is_known = true;
  for (const int64_t index : request.axes) {
    const ResizedAxis& axis = axes[static_cast<size_t>(index)];
    require(axis.input != 0, "an empty input has no aspect ratio to keep");
    is_known = is_known && axis.input != kUnknown;
    const bool is_less = axis.numerator * chosen.denominator < chosen.numerator * axis.denominator;
    if (is_less == (request.policy == AspectPolicy::not_larger)) chosen = axis;
  }
  for (const int64_t index : request.axes) {
    ResizedAxis& axis = axes[static_cast<size_t>(index)];
    axis.numerator = chosen.numerator;
    axis.denominator = chosen.denominator;
    const double size = static_cast<double>(axis.input) * axis.numerator / axis.denominator;
    axis.output = is_known ? checked_size(std::round(size)) : kUnknown;
  }
}

}  // namespace

double ResizedAxis::position(Mapping mapping, int64_t index) const {
  const auto x = static_cast<double>(index);
  const auto last = static_cast<double>(input - 1);
  const auto steps = static_cast<double>(output - 1);
  const double center = (x + 0.5) * denominator / numerator;
  switch (mapping) {
    case Mapping::half_pixel:
      return center - 0.5;
    case Mapping::half_pixel_symmetric:
      return center - 0.5 + (last + 1 - (steps + 1) * denominator / numerator) / 2;
    case Mapping::pytorch_half_pixel:
      return output > 1 ? center - 0.5 : 0;
    case Mapping::align_corners:
      return output > 1 ? x * last / steps : 0;
    case Mapping::asymmetric:
      return x * denominator / numerator;
    case Mapping::tf_half_pixel_for_nn:
      return center;
    case Mapping::tf_crop_and_resize:
      break;
  }
  const double at =
      output > 1 ? start * last + x * (end - start) * last / steps : (start + end) * last / 2;
  // The region's ends are rounded, which must not move an end of the input outside it.
  const auto rounded = static_cast<float>(at);
  return rounded >= 0 && rounded <= last ? at : std::numeric_limits<double>::quiet_NaN();
}

std::vector<ResizedAxis> resize_axes(const Shape& input, const ResizeRequest& request) {
  const DefaultFloatMode mode;
  const size_t count = request.axes.size();
  require(request.scales.empty() || request.sizes.empty(), "scales and sizes cannot both be given");
  require(request.scales.size() + request.sizes.size() == count, "there are ",
          request.scales.size() + request.sizes.size(), " scales or sizes for ", count, " axes");
  require(request.region.empty() || request.region.size() == 2 * count, "the region has ",
          request.region.size(), " values for ", count, " axes");
  std::vector<ResizedAxis> axes;
  for (const int64_t size : input) axes.push_back({size, size});
  for (size_t i = 0; i < count; ++i) {
    ResizedAxis& axis = axes[static_cast<size_t>(request.axes[i])];
    request.sizes.empty() ? apply_scale(axis, request.scales[i])
                          : apply_size(axis, request.sizes[i]);
    if (request.region.empty()) continue;
    axis.start = request.region[i];
    axis.end = request.region[count + i];
  }
  if (!request.sizes.empty() && request.policy != AspectPolicy::stretch) keep_aspect(axes, request);
  return axes;
}

}  // namespace lowbit::nodes
