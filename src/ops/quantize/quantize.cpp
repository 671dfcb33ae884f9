// All three operators are one conversion: decode the input to f32, then encode that as the output.
// An f32 side needs no work. Otherwise the floats pass through a buffer that stays in L1.
#include "ops/quantize/quantize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "base/parallel.h"
#include "kernels/quantize/quantize.h"
#include "ops/elementwise/cast.h"
#include "ops/quantize/param_layout.h"
#include "tensor/packed.h"
#include "tensor/quant_params.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

// Both fill whole bytes, so that no byte of a packed type is shared.
constexpr size_t kChunk = 2048;
constexpr size_t kQuantizeGrain = 8 * kChunk;

/// One side of a conversion. Integer types have parameters.
struct Format {
  DType type;
  std::optional<QuantParams> params = std::nullopt;
};

/// Moves elements between f32 and one format, for one shape. `first` is an index into the tensor.
class Codec {
 public:
  Codec(const Format& format, const Shape& shape, Scaling scaling, const kernels::Table& table)
      : kernels_(table.quantize),
        quantize_(scaling == Scaling::divide ? kernels_.quantize_dividing
                                             : kernels_.quantize_multiplying),
        widen_(format.type, DType::f32, table),
        narrow_(DType::f32, format.type, table),
        type_(format.type),
        unpacked_(unpacked_type(type_)),
        size_(element_size(unpacked_)) {
    if (format.params) layout_.emplace(*format.params, shape, scaling == Scaling::reciprocal);
  }

  DType type() const { return type_; }

  /// For a packed type, `count` is at most `kChunk`; so too in `encode`.
  void decode(const void* tensor, size_t first, size_t count, float* to) const {
    if (!layout_) return widen_(static_cast<const std::byte*>(tensor) + first * size_, to, count);
    const auto* from =
        static_cast<const uint8_t*>(tensor) + storage_size(type_, static_cast<int64_t>(first));
    alignas(kAlignment) uint8_t bytes[kChunk];
    if (is_sub_byte(type_)) {
      unpack(from, bytes, count);
      from = bytes;
    }
    layout_->for_each_row(first, count, [&](size_t offset, size_t length, const auto& runs) {
      kernels_.dequantize(from + offset * size_, unpacked_, to + offset, length, runs);
    });
  }

  void encode(const float* from, size_t first, size_t count, void* tensor) const {
    if (!layout_) return narrow_(from, static_cast<std::byte*>(tensor) + first * size_, count);
    auto* stored = static_cast<uint8_t*>(tensor) + storage_size(type_, static_cast<int64_t>(first));
    alignas(kAlignment) uint8_t bytes[kChunk];
    uint8_t* to = is_sub_byte(type_) ? bytes : stored;
    layout_->for_each_row(first, count, [&](size_t offset, size_t length, const auto& runs) {
      quantize_(from + offset, to + offset * size_, unpacked_, length, runs);
    });
    if (is_sub_byte(type_)) pack(bytes, stored, count);
  }

 private:
  void unpack(const uint8_t* from, uint8_t* to, size_t count) const {
    if (is_4_bit(type_)) return kernels_.unpack_4_bit(from, to, count, type_ == DType::s4);
    Converter(type_, unpacked_)(from, to, count);
  }

  /// Clamps the bytes, and may overwrite them.
  void pack(uint8_t* from, uint8_t* to, size_t count) const {
    if (is_4_bit(type_)) return kernels_.pack_4_bit(from, to, count, type_ == DType::s4);
    const IntegerRange range = range_of(type_);
    for (size_t i = 0; i < count; ++i) {
      const int64_t level = range.min < 0 ? int64_t{static_cast<int8_t>(from[i])} : from[i];
      from[i] = static_cast<uint8_t>(std::clamp(level, range.min, range.max));
    }
    Converter(unpacked_, type_)(from, to, count);
  }

  const kernels::QuantizeKernels& kernels_;
  kernels::QuantizeKernels::Quantize quantize_;
  Converter widen_;
  Converter narrow_;
  DType type_;
  DType unpacked_;
  size_t size_;
  std::optional<ParamLayout> layout_;
};

void convert_range(const Codec& source, const void* from, const Codec& target, void* to,
                   size_t begin, size_t end) {
  const bool from_floats = source.type() == DType::f32;
  const bool to_floats = target.type() == DType::f32;
  const bool packed = is_sub_byte(source.type()) || is_sub_byte(target.type());
  const size_t chunk = (from_floats || to_floats) && !packed ? end - begin : kChunk;
  for (size_t first = begin; first < end; first += chunk) {
    const size_t count = std::min(chunk, end - first);
    if (from_floats) {
      target.encode(static_cast<const float*>(from) + first, first, count, to);
    } else if (to_floats) {
      source.decode(from, first, count, static_cast<float*>(to) + first);
    } else {
      alignas(kAlignment) float reals[kChunk];
      source.decode(from, first, count, reals);
      target.encode(reals, first, count, to);
    }
  }
}

class Conversion final : public Prepared {
 public:
  Conversion(const char* name, Format input, Format output, Scaling scaling,
             const kernels::Table& table)
      : name_(name),
        input_(std::move(input)),
        output_(std::move(output)),
        scaling_(scaling),
        table_(table) {
    check(input_, "the input");
    check(output_, "the output");
    if (output_.params) check_scales(*output_.params, scaling);
  }

  Step reshape(std::span<const Shape> inputs) const override {
    require(inputs.size() == 1, name_, " takes one input, not ", inputs.size());
    const Shape& shape = inputs[0];
    const auto count = static_cast<size_t>(element_count(shape));
    return {.output_shape = shape,
            .kernel = text(name_, "/", table_.isa),
            .operations = static_cast<double>(count) * (input_.params && output_.params ? 4 : 2),
            .run = [count, source = Codec(input_, shape, Scaling::divide, table_),
                    target = Codec(output_, shape, scaling_, table_)](const Buffers& buffers,
                                                                      Executor& executor) {
              parallel_ranges(executor, count, kQuantizeGrain, [&](size_t begin, size_t end, int) {
                convert_range(source, buffers.inputs[0], target, buffers.outputs[0], begin, end);
              });
            }};
  }

 private:
  static void check(const Format& format, const char* role) {
    if (format.params) return check_zero_points(*format.params, format.type);
    require(is_float(format.type) && format.type != DType::f64, role, " is ", format.type,
            ", but must be f32, f16 or bf16");
  }

  // ONNX allows negative ones.
  static void check_scales(const QuantParams& params, Scaling scaling) {
    if (scaling == Scaling::reciprocal) return check_positive_scales(params);
    for (const double scale : params.scales()) {
      require(std::abs(scale) > std::numeric_limits<float>::denorm_min() / 2.0, "a scale is ",
              scale, ", but quantizing needs one that is not zero in f32");
    }
  }

  const char* name_;
  Format input_;
  Format output_;
  Scaling scaling_;
  const kernels::Table& table_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_quantize(const QuantizeSpec& spec, const kernels::Table& table) {
  return std::make_unique<Conversion>("quantize", Format{spec.input},
                                      Format{spec.output, spec.params}, spec.scaling, table);
}

std::unique_ptr<Prepared> prepare_dequantize(const DequantizeSpec& spec,
                                             const kernels::Table& table) {
  return std::make_unique<Conversion>("dequantize", Format{spec.input, spec.params},
                                      Format{spec.output}, Scaling::divide, table);
}

std::unique_ptr<Prepared> prepare_requantize(const RequantizeSpec& spec,
                                             const kernels::Table& table) {
  return std::make_unique<Conversion>("requantize", Format{spec.input, spec.input_params},
                                      Format{spec.output, spec.output_params}, spec.scaling, table);
}

}  // namespace lowbit::ops
