// The members of Tensor that read or write elements.
#include <cstring>

#include "base/error.h"
#include "base/float_mode.h"
#include "lowbit/tensor.h"
#include "tensor/dtype.h"
#include "tensor/minifloat.h"
#include "tensor/packed.h"
#include "tensor/quant_params.h"
#include "tensor/strided.h"

namespace lowbit {
namespace {

template <typename T>
T read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

double stored_value(const void* data, DType type, int place_in_byte) {
  switch (type) {
    case DType::f32:
      return read<float>(data);
    case DType::f16:
      return to_float(read<Half>(data));
    case DType::bf16:
      return to_float(read<BFloat16>(data));
    case DType::f64:
      return read<double>(data);
    case DType::u8:
    case DType::boolean:
      return read<uint8_t>(data);
    case DType::s8:
      return read<int8_t>(data);
    case DType::u16:
      return read<uint16_t>(data);
    case DType::s16:
      return read<int16_t>(data);
    case DType::u32:
      return read<uint32_t>(data);
    case DType::s32:
      return read<int32_t>(data);
    case DType::u64:
      return static_cast<double>(read<uint64_t>(data));
    case DType::s64:
      return static_cast<double>(read<int64_t>(data));
    case DType::f8e4m3fn:
    case DType::f8e4m3fnuz:
    case DType::f8e5m2:
    case DType::f8e5m2fnuz:
    case DType::f8e8m0:
      return from_minifloat(type, read<uint8_t>(data));
    case DType::f4e2m1:
      return from_minifloat(type, static_cast<uint8_t>(read_packed(data, type, place_in_byte)));
    case DType::u4:
    case DType::s4:
    case DType::u2:
    case DType::s2:
      break;
  }
  return read_packed(data, type, place_in_byte);
}

template <int64_t Size>
void copy_elements(std::span<const CopyAxis> axes, int64_t count, const void* source,
                   void* destination) {
  const CopyAxis row = axes.back();
  const auto copy_row = [&](int64_t from, int64_t to) {
    const std::byte* in = static_cast<const std::byte*>(source) + from * Size;
    std::byte* out = static_cast<std::byte*>(destination) + to * Size;
    if (row.from == 1 && row.to == 1) {
      std::memcpy(out, in, static_cast<size_t>(row.size * Size));
      return;
    }
    for (int64_t i = 0; i < row.size; ++i) {
      std::memcpy(out + i * row.to * Size, in + i * row.from * Size, Size);
    }
  };
  for_each_offset(axes.first(axes.size() - 1), 0, count / row.size, copy_row);
}

}  // namespace

double Tensor::item() const {
  require(size() == 1, "item needs a tensor of one element, but the shape is ", shape_);
  const DefaultFloatMode mode;
  const double stored = stored_value(raw_data(), dtype_, place_in_byte_);
  if (!params_) return stored;
  return dequantized(static_cast<int64_t>(stored), static_cast<float>(params_->scales()[0]),
                     params_->zero_points()[0]);
}

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::clone() const {
  if (is_none()) return *this;
  if (is_sequence()) {
    std::vector<Tensor> copies;
    copies.reserve(item_count_);
    for (const Tensor& each : items()) copies.push_back(each.clone());
    return sequence(dtype_, std::move(copies));
  }
  Tensor copy = empty(dtype_, shape_);
  copy.params_ = params_;
  copy.write_elements(*this);
  return copy;
}

void Tensor::copy_from(const Tensor& source) const {
  require(source.dtype_ == dtype_ && source.shape_ == shape_, "cannot copy ", source.dtype_, " ",
          source.shape_, " into ", dtype_, " ", shape_);
  require(!params_ || !source.params_ || *params_ == *source.params_,
          "cannot copy between tensors with different scales or zero points; requantize instead");
  write_elements(overlap(address_range(source), address_range(*this)) ? source.clone() : source);
}

void Tensor::write_elements(const Tensor& from) const {
  if (size() == 0) return;
  const std::vector<CopyAxis> axes = merge_axes(shape_, from.strides_, strides_);
  switch (element_size(dtype_)) {
    case 1:
      return copy_elements<1>(axes, size(), from.raw_data(), raw_data());
    case 2:
      return copy_elements<2>(axes, size(), from.raw_data(), raw_data());
    case 4:
      return copy_elements<4>(axes, size(), from.raw_data(), raw_data());
    case 8:
      return copy_elements<8>(axes, size(), from.raw_data(), raw_data());
    default:
      for_each_offset(axes, 0, size(), [&](int64_t in, int64_t out) {
        write_packed(raw_data(), dtype_, out + place_in_byte_,
                     read_packed(from.raw_data(), dtype_, in + from.place_in_byte_));
      });
  }
}

}  // namespace lowbit
