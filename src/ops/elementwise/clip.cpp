#include "ops/elementwise/clip.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/float_mode.h"
#include "kernels/clip/clip.h"
#include "ops/element_types.h"
#include "ops/elementwise/map.h"

namespace lowbit::ops {
namespace {

constexpr size_t kGrainBytes = 65536;

std::unique_ptr<Prepared> clip_map(std::string name, DType type, decltype(ElementMap::run) run) {
  return prepare_map(
      {std::move(name), type, type, std::move(run), kGrainBytes / element_size(type)});
}

std::unique_ptr<Prepared> vector_clip(DType type, float low, float high,
                                      const kernels::Table& table) {
  return clip_map(
      text("clip/", table.isa), type,
      [=, kernel = table.clip.clip[type]](const void* input, void* output, size_t count) {
        kernel(input, output, count, low, high);
      });
}

/// The limits are exact for `T`.
template <typename T>
std::unique_ptr<Prepared> clip_of(T low, T high, const kernels::Table& table) {
  if constexpr (sizeof(T) == 1) {
    return vector_clip(dtype_of<T>(), low, high, table);
  } else {
    return clip_map("clip/loop", dtype_of<T>(), [=](const void* from, void* to, size_t count) {
      const auto* input = static_cast<const T*>(from);
      std::transform(input, input + count, static_cast<T*>(to),
                     [=](T value) { return std::min(std::max(value, low), high); });
    });
  }
}

template <typename T>
constexpr T kGreatest = std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity()
                                                             : std::numeric_limits<T>::max();
template <typename T>
constexpr T kLeast = std::numeric_limits<T>::has_infinity ? -std::numeric_limits<T>::infinity()
                                                          : std::numeric_limits<T>::min();

/// Saturates.
template <typename T>
T quantize_limit(float real, const Encoding& encoding) {
  if constexpr (std::is_floating_point_v<T>) {
    return real;
  } else {
    const double level = double{std::nearbyint(real / encoding.scale)} + encoding.zero_point;
    if (level >= static_cast<double>(kGreatest<T>)) return kGreatest<T>;
    return level <= static_cast<double>(kLeast<T>) ? kLeast<T> : static_cast<T>(level);
  }
}

void check_limit(const std::optional<Tensor>& limit, const char* name, DType type) {
  if (!limit) return;
  require(limit->size() == 1, "the ", name, " has shape ", limit->shape(),
          ", but must be one element");
  require(limit->dtype() == type, "the ", name, " is ", limit->dtype(), ", but the input is ",
          type);
}

}  // namespace

std::unique_ptr<Prepared> prepare_clip(const ClipSpec& spec, const kernels::Table& table) {
  const DefaultFloatMode mode;
  check_limit(spec.min, "minimum", spec.type);
  check_limit(spec.max, "maximum", spec.type);
  if (spec.type == DType::f32) {
    return vector_clip(spec.type, spec.min ? static_cast<float>(spec.min->item()) : kLeast<float>,
                       spec.max ? static_cast<float>(spec.max->item()) : kGreatest<float>, table);
  }
  return with_fallback_type(spec.type, [&]<typename T>(T) {
    return clip_of<T>(spec.min ? *spec.min->data<T>() : kLeast<T>,
                      spec.max ? *spec.max->data<T>() : kGreatest<T>, table);
  });
}

std::unique_ptr<Prepared> prepare_clip(const Encoding& encoding, Bounds bounds,
                                       const kernels::Table& table) {
  const DefaultFloatMode mode;
  check_bounds(bounds);
  if (encoding.type == DType::f32) {
    return vector_clip(encoding.type, bounds.min, bounds.max, table);
  }
  // 64-bit integers are never quantized, so they have no range of zero points.
  if (bit_width(encoding.type) < 64) check_encoding(encoding, "the input");
  return with_fallback_type(encoding.type, [&]<typename T>(T) {
    return clip_of(quantize_limit<T>(bounds.min, encoding), quantize_limit<T>(bounds.max, encoding),
                   table);
  });
}

}  // namespace lowbit::ops
