// Reading a fuzzer's bytes as the arguments of a call: mostly sound ones, and now and then any.
#pragma once

#include <cstdint>
#include <span>

#include "fuzz/values.h"
#include "lowbit/tensor.h"

namespace lowbit::fuzz {

/// Once the bytes run out they read as 0, which makes the plainest choice.
class Choices {
 public:
  explicit Choices(std::span<const uint8_t> bytes) : rest_(bytes) {}

  uint8_t byte();
  bool flag() { return (byte() & 1) != 0; }
  bool rarely() { return byte() >= 244; }
  /// A byte's own value, but the highest sixteen stand for `kOddIntegers`.
  int64_t number();
  /// Below `count`, or one of `kOddIntegers`.
  int64_t number_below(int64_t count);
  float scale();
  /// One of these, or rarely any type.
  DType type(std::initializer_list<DType> usual);
  Encoding encoding(DType type);
  Shape shape();
  /// Rarely with one size changed, dropped or added.
  Shape nearly(Shape shape);
  QuantParams params(DType type, const Shape& shape, int usual_axis);

  /// With elements that follow from one byte. Rarely a strided view.
  Tensor tensor(DType type, const Shape& shape);

 private:
  std::span<const uint8_t> rest_;
};

}  // namespace lowbit::fuzz
