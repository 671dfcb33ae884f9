#include "ops/encoding.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "tensor/dtype.h"

namespace lowbit::ops {

void check_bounds(Bounds bounds) {
  require(bounds.min <= bounds.max, "the output range from ", bounds.min, " to ", bounds.max,
          " is empty");
}

void check_encoding(const Encoding& encoding, std::string_view role) {
  if (is_float(encoding.type)) return;
  require(encoding.scale > 0 && std::isfinite(encoding.scale), "the scale of ", role, " is ",
          encoding.scale, ", but must be positive and finite");
  const IntegerRange range = range_of(encoding.type);
  require(encoding.zero_point >= range.min && encoding.zero_point <= range.max,
          "the zero point of ", role, " is ", encoding.zero_point, ", but ", encoding.type,
          " holds ", range.min, " to ", range.max);
}

kernels::ByteRange byte_range(const Encoding& encoding, Bounds bounds) {
  const uint8_t flip = sign_flip(encoding.type);
  const auto zero_point = static_cast<uint8_t>(encoding.zero_point + flip);
  const auto quantize = [&](float real) {
    const float level = std::nearbyint(real / encoding.scale) + static_cast<float>(zero_point);
    return static_cast<uint8_t>(std::clamp(level, 0.0F, 255.0F));
  };
  return {zero_point, quantize(bounds.min), quantize(bounds.max), flip};
}

float mean_factor(const Encoding& input, const Encoding& output, double count) {
  // An infinite factor would turn a sum of zero into NaN.
  return std::min(input.scale * static_cast<float>(1 / count) / output.scale,
                  std::numeric_limits<float>::max());
}

}  // namespace lowbit::ops
