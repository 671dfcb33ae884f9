#include "kernels/binary/binary.h"

#include "kernels/body.h"
#include "kernels/byte_encoder.h"
#include "simd/math.h"
#include "simd/packet.h"
#include "simd/power.h"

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
    const T value = load<T>(data_);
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
      // Kernels with 8-bit results are limited by arithmetic, so prefetching gains them nothing.
      if constexpr (sizeof(Output) == sizeof(float)) prefetch(output + column, kStoreLookahead);
      body(a.at(column), b.at(column), output + column, count);
    });
  }
}

template <F32 Function(F32, F32)>
void float_rows(const BinaryRows& task, float low, float high) {
  for_each_pair<kLanes, float, float, float>(
      task, [&](const float* a, const float* b, float* output, size_t count) LOWBIT_INLINE_LAMBDA {
        const F32 result = Function(load_lanes(a, count), load_lanes(b, count));
        store_lanes(output, clamp(result, splat(low), splat(high)), count);
      });
}

LOWBIT_INLINE F32 add(F32 a, F32 b) { return a + b; }
LOWBIT_INLINE F32 subtract(F32 a, F32 b) { return a - b; }
LOWBIT_INLINE F32 multiply(F32 a, F32 b) { return a * b; }
LOWBIT_INLINE F32 divide(F32 a, F32 b) { return a / b; }

LOWBIT_INLINE F32 maximum(F32 a, F32 b) { return -minimum(-a, -b); }
LOWBIT_INLINE F32 prelu(F32 a, F32 b) { return a < 0.0F ? a * b : a; }

void compare(const BinaryRows& task, Outcomes accepted) {
  const I32 less = splat(int32_t{accepted.less});
  const I32 equal = splat(int32_t{accepted.equal});
  const I32 unordered = splat(int32_t{accepted.unordered});
  for_each_pair<kLanes, float, float, uint8_t>(
      task,
      [&](const float* a, const float* b, uint8_t* output, size_t count) LOWBIT_INLINE_LAMBDA {
        const F32 x = load_lanes(a, count);
        const F32 y = load_lanes(b, count);
        const I32 result = x < y ? less : (x == y ? equal : (x > y ? I32{} : unordered));
        store_bytes(output, narrow(result, result, result, result, I16{}), count);
      });
}

void select_words(const BinaryRows& shared) {
  const BinaryRows task = shared;
  alignas(kBytes) uint8_t condition_copies[kBytes];
  alignas(kBytes) int32_t copies[2][kLanes];
  for (size_t row = 0; row < task.rows; ++row) {
    const OperandRow<uint8_t> condition(task.condition, row, condition_copies);
    const OperandRow<int32_t> a(task.a, row, copies[0]);
    const OperandRow<int32_t> b(task.b, row, copies[1]);
    int32_t* output = static_cast<int32_t*>(task.output) + row * task.columns;
    for_each_piece<kLanes>(task.columns, [&](size_t column, size_t count) LOWBIT_INLINE_LAMBDA {
      const I32 if_true = load_lanes(a.at(column), count);
      const I32 if_false = load_lanes(b.at(column), count);
      store_lanes(output + column,
                  load_lanes(condition.at(column), count) != 0 ? if_true : if_false, count);
    });
  }
}

template <typename T>
LOWBIT_INLINE F32 addend(const T* from, size_t count, AddendParams params) {
  return to_float(load_lanes(from, count) - params.zero_point) * params.factor;
}

/// Encodes `real(a, b, lanes)` for each vector's worth of 8-bit operands.
template <typename A, typename B, typename Real>
LOWBIT_INLINE void encode_pairs(const BinaryRows& task, ByteRange range, const Real& real) {
  const ByteEncoder encode(range);
  for_each_pair<kBytes, A, B, uint8_t>(
      task, [&](const A* a, const B* b, uint8_t* output, size_t count) LOWBIT_INLINE_LAMBDA {
        const auto part = [&](size_t index) LOWBIT_INLINE_LAMBDA {
          const size_t lanes = lanes_in_part(count, index);
          return lanes == 0 ? F32{} : real(a + index * kLanes, b + index * kLanes, lanes);
        };
        store_bytes(output, encode(part(0), part(1), part(2), part(3)), count);
      });
}

template <typename A, typename B>
void quantized_add(const BinaryRows& task, const QuantizedAddParams& shared) {
  const QuantizedAddParams params = shared;
  encode_pairs<A, B>(task, params.output,
                     [&](const A* a, const B* b, size_t lanes) LOWBIT_INLINE_LAMBDA {
                       return addend(a, lanes, params.a) + addend(b, lanes, params.b);
                     });
}

// Turns bytes into floats less their zero point, without a conversion: near 1.5 x 2^23, the low
// bits of a float count in ones.
class Factor {
 public:
  LOWBIT_INLINE explicit Factor(FactorParams params)
      : bits_(as<I32>(splat(0x1.8p23F)) | params.flip),
        zero_(splat(0x1.8p23F + static_cast<float>(params.zero_point))) {}

  LOWBIT_INLINE F32 operator()(const uint8_t* from, size_t count = kLanes) const {
    return as<F32>(load_lanes(from, count) ^ bits_) - zero_;
  }

 private:
  I32 bits_;
  F32 zero_;
};

// Every row has the same `b`, such as a gate for each channel. It is converted once for many rows.
[[gnu::noinline]] void multiply_by_row(const BinaryRows task,
                                       const QuantizedMultiplyParams params) {
  constexpr size_t kRowsAtOnce = 16;
  const ByteEncoder encode(params.output);
  const Factor of_a(params.a);
  const Factor of_b(params.b);
  for (size_t top = 0; top < task.rows; top += kRowsAtOnce) {
    const size_t bottom = min(top + kRowsAtOnce, task.rows);
    for_each_piece<kBytes>(task.columns, [&](size_t column, size_t count) LOWBIT_INLINE_LAMBDA {
      const auto part = [count](const Factor& of, const void* bytes,
                                size_t index) LOWBIT_INLINE_LAMBDA {
        const size_t lanes = lanes_in_part(count, index);
        return lanes == 0 ? F32{} : of(static_cast<const uint8_t*>(bytes) + index * kLanes, lanes);
      };
      const uint8_t* row_of_b = static_cast<const uint8_t*>(task.b.data) + column;
      const F32 b[] = {part(of_b, row_of_b, 0), part(of_b, row_of_b, 1), part(of_b, row_of_b, 2),
                       part(of_b, row_of_b, 3)};
      for (size_t row = top; row < bottom; ++row) {
        const uint8_t* a =
            static_cast<const uint8_t*>(task.a.data) + row * task.a.row_stride + column;
        const auto product = [&](size_t index) LOWBIT_INLINE_LAMBDA {
          return part(of_a, a, index) * b[index] * params.scale;
        };
        store_bytes(static_cast<uint8_t*>(task.output) + row * task.columns + column,
                    encode(product(0), product(1), product(2), product(3)), count);
      }
    });
  }
}

// Rows that end in part of a vector are joined until they fill whole ones, and `b` is repeated.
void multiply_by_joined_rows(BinaryRows task, const QuantizedMultiplyParams& params) {
  constexpr size_t kMostColumns = 2048;
  const size_t columns = task.columns;
  const size_t joined = kBytes / min(columns & -columns, kBytes);
  if (joined > 1 && task.a.row_stride == columns && joined * columns <= kMostColumns &&
      task.rows >= 2 * joined) {
    uint8_t repeated[kMostColumns];
    for (size_t i = 0; i < joined; ++i)
      __builtin_memcpy(repeated + i * columns, task.b.data, columns);
    const size_t done = task.rows / joined * joined * columns;
    multiply_by_row({{task.a.data, joined * columns, false},
                     {repeated, 0, false},
                     task.output,
                     task.rows / joined,
                     joined * columns},
                    params);
    task.a.data = static_cast<const uint8_t*>(task.a.data) + done;
    task.output = static_cast<uint8_t*>(task.output) + done;
    task.rows %= joined;
  }
  multiply_by_row(task, params);
}

void quantized_multiply(const BinaryRows& task, const QuantizedMultiplyParams& shared) {
  const QuantizedMultiplyParams params = shared;
  if (task.rows > 1 && task.columns > 0 && !task.a.repeats && !task.b.repeats) {
    if (task.b.row_stride == 0) return multiply_by_joined_rows(task, params);
    if (task.a.row_stride == 0) {
      return multiply_by_joined_rows({task.b, task.a, task.output, task.rows, task.columns},
                                     {params.b, params.a, params.scale, params.output});
    }
  }
  const Factor of_a(params.a);
  const Factor of_b(params.b);
  encode_pairs<uint8_t, uint8_t>(
      task, params.output,
      [&](const uint8_t* a, const uint8_t* b, size_t lanes)
          LOWBIT_INLINE_LAMBDA { return of_a(a, lanes) * of_b(b, lanes) * params.scale; });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(BinaryKernels, binary) = {
    .add = float_rows<add>,
    .subtract = float_rows<subtract>,
    .multiply = float_rows<multiply>,
    .divide = float_rows<divide>,
    .minimum = float_rows<minimum>,
    .maximum = float_rows<maximum>,
    .prelu = float_rows<prelu>,
    .power = float_rows<power>,
    .compare = compare,
    .select_words = select_words,
    .quantized_multiply = quantized_multiply,
    .quantized_add = {{quantized_add<uint8_t, uint8_t>, quantized_add<uint8_t, int8_t>},
                      {quantized_add<int8_t, uint8_t>, quantized_add<int8_t, int8_t>}}};

}  // namespace lowbit::kernels
