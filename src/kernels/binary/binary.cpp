#include "kernels/binary/binary.h"

#include "kernels/body.h"
#include "kernels/byte_encoder.h"
#include "simd/strip.h"

namespace lowbit::kernels {
namespace {

/// One row of an operand. A repeated element is read from a vector of its copies, so that one loop
/// without branches serves every kind of broadcasting.
template <typename T>
class OperandRow {
 public:
  LOWBIT_INLINE OperandRow(BinaryOperand operand, size_t row, T (&copies)[kBytes / sizeof(T)])
      : data_(static_cast<const T*>(operand.data) + row * operand.row_stride) {
    if (!operand.repeats) return;
    const T value = *data_;
    for (T& copy : copies) copy = value;
    data_ = copies;
    column_mask_ = 0;
  }

  LOWBIT_INLINE const T* at(size_t column) const { return data_ + (column & column_mask_); }

 private:
  const T* data_;
  size_t column_mask_ = SIZE_MAX;
};

/// Calls `body(a, b, output, count)` on pieces of at most `Width` elements.
template <size_t Width, typename A, typename B, typename Output, typename Body>
LOWBIT_INLINE void for_each_pair(BinaryRows task, const Body& body) {
  alignas(kBytes) A a_copies[kBytes / sizeof(A)];
  alignas(kBytes) B b_copies[kBytes / sizeof(B)];
  for (size_t row = 0; row < task.rows; ++row) {
    const OperandRow<A> a(task.a, row, a_copies);
    const OperandRow<B> b(task.b, row, b_copies);
    Output* output = static_cast<Output*>(task.output) + row * task.columns;
    for_each_piece<Width>(task.columns, [&](size_t column, size_t count) LOWBIT_INLINE_LAMBDA {
      // Narrower types are bound by arithmetic.
      if constexpr (sizeof(Output) == sizeof(float)) prefetch(output + column, kStoreLookahead);
      body(a.at(column), b.at(column), output + column, count);
    });
  }
}

template <typename T, F32 Function(F32, F32)>
void float_rows(const BinaryRows& task, float low, float high) {
  for_each_pair<kLanes, T, T, T>(
      task, [&](const T* a, const T* b, T* output, size_t count) LOWBIT_INLINE_LAMBDA {
        const F32 result = Function(load_lanes(a, count), load_lanes(b, count));
        store_lanes(output, clamp(result, splat(low), splat(high)), count);
      });
}

template <F32 Function(F32, F32)>
constexpr ByFloatType<FloatBinary> kFloatKernels = {float_rows<float, Function>,
                                                    float_rows<Half, Function>};

LOWBIT_INLINE F32 add(F32 a, F32 b) { return a + b; }
LOWBIT_INLINE F32 subtract(F32 a, F32 b) { return a - b; }
LOWBIT_INLINE F32 multiply(F32 a, F32 b) { return a * b; }
LOWBIT_INLINE F32 divide(F32 a, F32 b) { return a / b; }

template <typename T>
LOWBIT_INLINE F32 addend(const T* from, size_t count, AddendParams params) {
  return to_float(load_lanes(from, count) - params.zero_point) * params.factor;
}

template <typename A, typename B>
void quantized_add(const BinaryRows& task, const QuantizedAddParams& shared) {
  const QuantizedAddParams params = shared;
  const ByteEncoder encode(params.output);
  for_each_pair<kBytes, A, B, uint8_t>(
      task, [&](const A* a, const B* b, uint8_t* output, size_t count) LOWBIT_INLINE_LAMBDA {
        const auto sum = [&](size_t part) LOWBIT_INLINE_LAMBDA {
          const size_t lanes = lanes_in_part(count, part);
          if (lanes == 0) return F32{};
          return addend(a + part * kLanes, lanes, params.a) +
                 addend(b + part * kLanes, lanes, params.b);
        };
        store_bytes(output, encode(sum(0), sum(1), sum(2), sum(3)), count);
      });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(BinaryKernels, binary) = {
    .add = kFloatKernels<add>,
    .subtract = kFloatKernels<subtract>,
    .multiply = kFloatKernels<multiply>,
    .divide = kFloatKernels<divide>,
    .quantized_add = {{quantized_add<uint8_t, uint8_t>, quantized_add<uint8_t, int8_t>},
                      {quantized_add<int8_t, uint8_t>, quantized_add<int8_t, int8_t>}}};

}  // namespace lowbit::kernels
