#include "fuzz/choices.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "tensor/dtype.h"

namespace lowbit::fuzz {
namespace {

constexpr int kFirstOdd = 256 - std::size(kOddIntegers);
constexpr int kTypeCount = static_cast<int>(DType::f4e2m1) + 1;
constexpr int64_t kMostElements = 1 << 16;

void fill(const Tensor& tensor, uint8_t seed) {
  Dice dice(seed);
  const std::span bytes(static_cast<uint8_t*>(tensor.raw_data()), tensor.byte_size());
  if (tensor.dtype() == DType::f32 && seed % 8 != 7) {
    for (float& value : std::span(tensor.data<float>(), tensor.size())) {
      value = static_cast<float>(dice.below(2001)) / 333 - 3;
    }
    return;
  }
  // The extremes of a byte are where integer products saturate.
  constexpr uint8_t kExtremes[] = {0x7F, 0x80, 0xFF};
  const size_t values = tensor.dtype() == DType::boolean ? 2 : 256;
  for (uint8_t& value : bytes) {
    value = (seed % 8 == 6 ? dice.pick(kExtremes) : dice.below(256)) % values;
  }
}

}  // namespace

uint8_t Choices::byte() {
  if (rest_.empty()) return 0;
  const uint8_t first = rest_.front();
  rest_ = rest_.subspan(1);
  return first;
}

int64_t Choices::number() { return number_below(kFirstOdd); }

int64_t Choices::number_below(int64_t count) {
  const uint8_t value = byte();
  return value >= kFirstOdd ? kOddIntegers[value - kFirstOdd] : value % count;
}

float Choices::scale() {
  const uint8_t value = byte();
  return value >= kFirstOdd ? kOddFloats[value - kFirstOdd] : static_cast<float>(value + 1) / 97;
}

DType Choices::type(std::initializer_list<DType> usual) {
  const uint8_t value = byte();
  if (value >= 256 - kTypeCount) return static_cast<DType>(255 - value);
  return std::data(usual)[value % usual.size()];
}

Encoding Choices::encoding(DType type) {
  return {type, scale(), static_cast<int32_t>(number_below(128))};
}

Shape Choices::shape() {
  Shape sizes(byte() % 6);
  for (int64_t& size : sizes) size = number_below(sizes.size() < 3 ? 200 : 18);
  return sizes;
}

Shape Choices::nearly(Shape shape) {
  if (!rarely()) return shape;
  auto place = shape.begin() + static_cast<ptrdiff_t>(byte() % (shape.size() + 1));
  if (place != shape.end() && flag()) place = shape.erase(place);
  if (flag()) shape.insert(place, number());
  return shape;
}

QuantParams Choices::params(DType type, const Shape& shape, int usual_axis) {
  const int granularity = byte() % 4;
  if (granularity == 0) return QuantParams::per_tensor(scale(), number_below(2));
  if (granularity == 1) return QuantParams::from_range(-scale(), scale(), type, flag());
  const int axis = rarely() ? static_cast<int>(number_below(5)) : usual_axis;
  const int64_t block = granularity == 3 ? number_below(40) : 1;
  double count = 1;
  for (int i = 0; i < std::ssize(shape); ++i) {
    const auto size = static_cast<double>(shape[i]);
    if (i == axis) count *= std::ceil(size / static_cast<double>(std::max<int64_t>(block, 1)));
    if (i != axis && granularity == 3) count *= size;
  }
  const auto length = static_cast<size_t>(std::clamp<double>(count + rarely(), 0, kMostElements));
  std::vector<double> scales(length, scale());
  std::vector<int64_t> zero_points(length, number_below(2));
  if (length > 0) {
    scales.back() = scale();
    zero_points.front() = number_below(128);
  }
  return granularity == 3 ? QuantParams::per_block(scales, zero_points, axis, block)
                          : QuantParams::per_channel(scales, zero_points, axis);
}

Tensor Choices::tensor(DType type, const Shape& shape) {
  Shape stored = shape;
  const bool has_gaps = rarely() && !shape.empty() && shape.back() > 0 && shape.back() < 1000;
  if (has_gaps) stored.back() *= 2;
  Tensor whole = Tensor::empty(type, stored);
  require(whole.size() <= kMostElements, "the tensor would slow the fuzzer");
  fill(whole, byte());
  if (!has_gaps) return whole;
  return flag() ? whole.slice(-1, 1, shape.back() + 1) : whole.slice(-1, -1, INT64_MIN, -2);
}

}  // namespace lowbit::fuzz
