// Elements pass, a chunk at a time, through the 64-bit type of their kind, which holds them
// exactly. That takes a loop for each type and direction instead of one for each pair of types.
#include "ops/elementwise/cast.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/unary/unary.h"
#include "ops/element_types.h"
#include "ops/elementwise/map.h"
#include "tensor/packed.h"

namespace lowbit::ops {
namespace {

constexpr size_t kChunk = 256;  // So that no two chunks share a byte.
constexpr size_t kCastGrain = 32 * kChunk;

// Rounding f64 to f32 and then to 16 bits could round twice in the same direction. Rounding to odd
// the first time makes the final result the correctly rounded one.
float rounded_to_odd(double value) {
  auto single = static_cast<float>(value);
  if (std::isfinite(single) && single != value && (std::bit_cast<uint32_t>(single) & 1) == 0) {
    single = std::nextafter(single, value > single ? HUGE_VALF : -HUGE_VALF);
  }
  return single;
}

template <typename To, typename Wide>
To narrow(Wide value) {
  if constexpr (std::is_same_v<To, Half>) {
    return to_half(rounded_to_odd(static_cast<double>(value)));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return to_bfloat16(rounded_to_odd(static_cast<double>(value)));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<Wide> || std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (sizeof(To) < 4) {
    return static_cast<To>(narrow<int32_t>(value));
  } else {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    return value <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<To>(value);
  }
}

// Calls `body` with a value of the C++ type of an element type that is not packed.
template <typename Body>
void with_type(DType type, const Body& body) {
  const auto among = [&]<typename... T>(T... values) {
    ((type == dtype_of<T>() ? body(values) : void()), ...);
  };
  among(float{}, Half{}, BFloat16{}, double{}, bool{}, uint8_t{}, int8_t{}, uint16_t{}, int16_t{},
        uint32_t{}, int32_t{}, uint64_t{}, int64_t{});
}

template <typename Wide>
void store(const Wide* values, size_t count, DType type, void* destination, size_t first,
           MinifloatRounding rounding = {}) {
  if (is_minifloat(type)) {
    auto* codes =
        static_cast<uint8_t*>(destination) + storage_size(type, static_cast<int64_t>(first));
    for (size_t i = 0; i < count; ++i) {
      const uint8_t code = to_minifloat(type, static_cast<double>(values[i]), rounding);
      if (is_sub_byte(type)) {
        codes[i / 2] = i % 2 == 0 ? code : static_cast<uint8_t>(codes[i / 2] | code << 4);
      } else {
        codes[i] = code;
      }
    }
    return;
  }
  if (is_sub_byte(type)) {
    auto* bytes =
        static_cast<uint8_t*>(destination) + storage_size(type, static_cast<int64_t>(first));
    const auto length = static_cast<int64_t>(count);
    std::memset(bytes, 0, storage_size(type, length));
    const IntegerRange range = range_of(type);
    for (int64_t i = 0; i < length; ++i) {
      const auto level = narrow<int32_t>(values[i]);
      const bool fits = level >= range.min && level <= range.max;
      if (fits || std::is_integral_v<Wide>) write_packed(bytes, type, i, level & 0xF);
    }
    return;
  }
  with_type(type, [&]<typename To>(To) {
    To* out = static_cast<To*>(destination) + first;
    for (size_t i = 0; i < count; ++i) out[i] = narrow<To>(values[i]);
  });
}

void convert_by_fallback(DType from, DType to, const void* source, void* destination, size_t total,
                         MinifloatRounding rounding) {
  const auto convert = [&](const auto& load) {
    std::array<decltype(load(0)), kChunk> wide;
    for (size_t first = 0; first < total; first += kChunk) {
      const size_t count = std::min(kChunk, total - first);
      for (size_t i = 0; i < count; ++i) wide[i] = load(first + i);
      store(wide.data(), count, to, destination, first, rounding);
    }
  };
  if (is_minifloat(from)) {
    return convert([&](size_t i) {
      const int code = is_sub_byte(from) ? read_packed(source, from, static_cast<int64_t>(i))
                                         : static_cast<const uint8_t*>(source)[i];
      return double{from_minifloat(from, static_cast<uint8_t>(code))};
    });
  }
  if (is_sub_byte(from)) {
    return convert(
        [&](size_t i) { return int64_t{read_packed(source, from, static_cast<int64_t>(i))}; });
  }
  with_type(from, [&]<typename From>(From) {
    convert([in = static_cast<const From*>(source)](size_t i) {
      if constexpr (std::is_same_v<From, Half> || std::is_same_v<From, BFloat16>) {
        return double{to_float(in[i])};
      } else if constexpr (std::is_floating_point_v<From>) {
        return double{in[i]};
      } else if constexpr (std::is_same_v<From, uint64_t>) {
        return in[i];
      } else if constexpr (std::is_same_v<From, bool>) {
        // A caller's byte may be neither 0 nor 1.
        return int64_t{reinterpret_cast<const uint8_t*>(in)[i] != 0};
      } else {
        return static_cast<int64_t>(in[i]);
      }
    });
  });
}

}  // namespace

Converter::Converter(DType from, DType to, const kernels::Table& table, MinifloatRounding rounding)
    : from_(from), to_(to), rounding_(rounding) {
  if (to == DType::f16 && from == DType::f32) kernel_ = table.unary.f32_to_f16;
  if (to != DType::f32) return;
  if (is_vector_float(from) || is_8_bit(from)) kernel_ = table.unary.to_f32[from];
  if (from == DType::boolean) kernel_ = table.unary.to_f32.u8;
  if (from == DType::s32) kernel_ = table.unary.s32_to_f32;
}

void Converter::operator()(const void* source, void* destination, size_t count) const {
  if (count == 0) return;
  if (kernel_) return kernel_(source, destination, count);
  if (from_ != to_ || is_sub_byte(to_))
    return convert_by_fallback(from_, to_, source, destination, count, rounding_);
  std::memcpy(destination, source, count * element_size(to_));
}

std::unique_ptr<Prepared> prepare_cast(DType from, DType to, const kernels::Table& table,
                                       MinifloatRounding rounding) {
  const Converter converter(from, to, table, rounding);
  return prepare_map({converter.is_vectorised() ? text("cast/", table.isa) : "cast", from, to,
                      converter, kCastGrain});
}

void cast_elements(const Tensor& source, DType to, void* destination) {
  Converter(source.dtype(), to)(source.contiguous().raw_data(), destination,
                                static_cast<size_t>(source.size()));
}

Tensor cast_to(const Tensor& source, DType type) {
  if (source.dtype() == type) return source;
  Tensor result = Tensor::empty(type, source.shape());
  cast_elements(source, type, result.raw_data());
  return result;
}

Tensor filled(DType type, const Shape& shape, double value) {
  Tensor tensor = Tensor::empty(type, shape);
  std::array<double, kChunk> chunk;
  chunk.fill(value);
  const auto count = static_cast<size_t>(tensor.size());
  for (size_t first = 0; first < count; first += kChunk) {
    store(chunk.data(), std::min(kChunk, count - first), type, tensor.raw_data(), first);
  }
  return tensor;
}

}  // namespace lowbit::ops
