#include "kernels/output_stage/output_stage.h"

#include "kernels/body.h"
#include "kernels/byte_encoder.h"

namespace lowbit::kernels {
namespace {

// A "reader" holds the constants of one vector of channels, and turns its sums into real values.

class FloatReader {
 public:
  LOWBIT_INLINE void bind(const OutputStage& stage, size_t channel) {
    offset_ = load<F32>(stage.offsets + channel);
  }
  LOWBIT_INLINE F32 operator()(const int32_t* sums) const { return load<F32>(sums) + offset_; }

 private:
  F32 offset_;
};

class PlainReader {
 public:
  static constexpr bool kFitsInt32 = true;

  LOWBIT_INLINE void bind(const OutputStage& stage, size_t channel) {
    multiplier_ = load<F32>(stage.multipliers + channel);
  }
  LOWBIT_INLINE F32 operator()(const int32_t* sums) const {
    return to_float(load<I32>(sums)) * multiplier_;
  }

 private:
  F32 multiplier_;
};

class IntegerReader {
 public:
  static constexpr bool kFitsInt32 = false;

  LOWBIT_INLINE void bind(const OutputStage& stage, size_t channel) {
    multiplier_ = load<F32>(stage.multipliers + channel);
    offset_ = load<F32>(stage.offsets + channel);
    late_bias_ = stage.late_bias != nullptr ? stage.late_bias + channel : nullptr;
    is_rounded_ = stage.sums_are_rounded;
  }
  LOWBIT_INLINE F32 operator()(const int32_t* sums) const {
    const F32 total = is_rounded_             ? load<F32>(sums)
                      : late_bias_ != nullptr ? add_wide(load<I32>(sums), load<I32>(late_bias_))
                                              : to_float(load<I32>(sums));
    return total * multiplier_ + offset_;
  }

 private:
  // Both halves of the 33-bit sum are exact as floats, so adding them rounds once.
  static LOWBIT_INLINE F32 add_wide(I32 a, I32 b) {
    return to_float((a >> 16) + (b >> 16)) * 65536.0F + to_float((a & 0xFFFF) + (b & 0xFFFF));
  }

  F32 multiplier_;
  F32 offset_;
  const int32_t* late_bias_;
  bool is_rounded_;
};

template <typename Reader>
class MappedReader {
 public:
  LOWBIT_INLINE void bind(const OutputStage& stage, size_t channel) {
    read_.bind(stage, channel);
    offset_ = load<F32>(stage.map.offsets + channel);
    scale_ = load<F32>(stage.map.scales + channel);
    shift_ = load<F32>(stage.map.shifts + channel);
  }
  LOWBIT_INLINE F32 operator()(const int32_t* sums) const {
    return (read_(sums) + offset_) * scale_ + shift_;
  }

 private:
  Reader read_;
  F32 offset_;
  F32 scale_;
  F32 shift_;
};

template <bool HasSide>
class ScaledRowReader {
 public:
  LOWBIT_INLINE void bind(const OutputStage& stage, size_t channel) {
    multiplier_ = load<F32>(stage.multipliers + channel);
    offset_ = load<F32>(stage.offsets + channel);
  }
  LOWBIT_INLINE F32 operator()(const int32_t* sums) const {
    const F32 product = to_float(load<I32>(sums)) * row_multiplier_ * multiplier_;
    return (HasSide ? product + side_ : product) + offset_;
  }

  /// Moves the readers of the vectors from `channel` on to this row.
  template <size_t Vectors>
  static LOWBIT_INLINE void begin_row(ScaledRowReader (&read)[Vectors], const RowStage& rows,
                                      size_t row, size_t channel) {
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      read[v].row_multiplier_ = splat(rows.multipliers[row]);
      read[v].side_ = F32{};
    }
    for (size_t k = 0; HasSide && k < rows.side_depth; ++k) {
      const F32 value = splat(rows.side_values[row * rows.side_depth + k]);
      const float* weights = rows.side_weights + k * rows.side_stride + channel;
      LOWBIT_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        read[v].side_ = fma(value, load<F32>(weights + v * kLanes), read[v].side_);
      }
    }
  }

 private:
  F32 multiplier_;
  F32 offset_;
  F32 row_multiplier_;
  F32 side_;
};

// Calls `body(sums, output index)` for each row of the columns from `column` on.
template <typename Body>
LOWBIT_INLINE void for_each_row(const SumBlock& block, size_t column, const Body& body) {
  const int32_t* sums = static_cast<const int32_t*>(block.sums) + column;
  const size_t sums_stride = block.sums_stride;
  const size_t output_stride = block.output_stride;
  size_t index = block.first_output + column;
  for (size_t left = block.rows; left > 0; --left, sums += sums_stride, index += output_stride) {
    body(sums, index);
  }
}

// A "writer" finishes `Vectors` vectors of columns in every row. `lanes` is less than `kLanes` only
// for a lone last vector.

template <typename Reader, typename Out, bool HasResidual>
struct FloatWriter {
  template <size_t Vectors>
  static LOWBIT_INLINE void write(const OutputStage& stage, const SumBlock& block, size_t column,
                                  size_t lanes) {
    Reader read[Vectors];
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      read[v].bind(stage, block.first_channel + column + v * kLanes);
    }
    const F32 low = splat(stage.min);
    const F32 high = splat(stage.max);
    const F32 sum_low = splat(stage.residual.min);
    const F32 sum_high = splat(stage.residual.max);
    auto* output = static_cast<Out*>(block.output);
    const auto* residual = static_cast<const Out*>(block.residual);
    constexpr bool kScalesRows = requires { &Reader::template begin_row<Vectors>; };
    // Copies, which no store to the output can change.
    [[maybe_unused]] const RowStage rows = stage.rows;
    [[maybe_unused]] const size_t channel = block.first_channel + column;
    [[maybe_unused]] size_t row = kScalesRows ? block.first_output / block.output_stride : 0;
    for_each_row(block, column, [&](const int32_t* sums, size_t index) LOWBIT_INLINE_LAMBDA {
      if constexpr (kScalesRows) Reader::begin_row(read, rows, row++, channel);
      LOWBIT_UNROLL
      for (size_t at = 0; at < Vectors * kLanes; at += kLanes) {
        F32 value = clamp(read[at / kLanes](sums + at), low, high);
        if constexpr (HasResidual) {
          if constexpr (sizeof(Out) == 2) value = from_halves(to_halves(value));
          value = clamp(value + load_lanes(residual + index + at, lanes), sum_low, sum_high);
        }
        store_lanes(output + index + at, value, lanes);
      }
    });
  }
};

// The quantized add of a product, rounded and clamped as if it had been stored, and a residual.
class ByteAdder {
 public:
  LOWBIT_INLINE explicit ByteAdder(const OutputStage& stage)
      : low_(splat(static_cast<float>(stage.range.min - stage.range.zero_point))),
        high_(splat(static_cast<float>(stage.range.max - stage.range.zero_point))),
        product_factor_(splat(stage.residual.product_factor)),
        residual_factor_(splat(stage.residual.residual_factor)),
        residual_bits_(as<I32>(splat(kUnitSpacing)) | stage.residual.residual.flip),
        residual_zero_(splat(kUnitSpacing + stage.residual.residual.zero_point)) {}

  LOWBIT_INLINE F32 operator()(F32 product, I32 residual) const {
    const F32 level = (min(max(product, low_), high_) + kUnitSpacing) - kUnitSpacing;
    const F32 residual_level = as<F32>(residual ^ residual_bits_) - residual_zero_;
    return level * product_factor_ + residual_level * residual_factor_;
  }

 private:
  // Floats near this one are one apart: adding it rounds, and its low bits count in ones.
  static constexpr float kUnitSpacing = 0x1.8p23F;

  F32 low_;
  F32 high_;
  F32 product_factor_;
  F32 residual_factor_;
  I32 residual_bits_;
  F32 residual_zero_;
};

// Writes the equal parts of a vector `stride` apart.
template <size_t Parts>
LOWBIT_INLINE void store_parts(uint8_t* to, size_t stride, U8 bytes) {
  constexpr size_t kSize = kBytes / Parts;
  if constexpr (kSize == 16) {
    store_blocks([=](size_t part) { return to + part * stride; }, bytes);
  } else {
    LOWBIT_UNROLL
    for (size_t part = 0; part < Parts; ++part) {
      __builtin_memcpy(to + part * stride, reinterpret_cast<const uint8_t*>(&bytes) + part * kSize,
                       kSize);
    }
  }
}

template <typename Reader, bool HasResidual>
struct ByteWriter {
  template <size_t Vectors>
  static LOWBIT_INLINE void write(const OutputStage& stage, const SumBlock& block, size_t column,
                                  size_t lanes) {
    Reader read[Vectors];
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      read[v].bind(stage, block.first_channel + column + v * kLanes);
    }
    const ByteAdder add(stage);
    const ByteEncoder encode(HasResidual ? stage.residual.sum : stage.range);
    auto* output = static_cast<uint8_t*>(block.output);
    const auto* residual = static_cast<const uint8_t*>(block.residual);
    const size_t sums_stride = block.sums_stride;
    const size_t output_stride = block.output_stride;
    const int32_t* sums = static_cast<const int32_t*>(block.sums) + column;
    size_t index = block.first_output + column;
    const auto write_rows = [&]<size_t Rows>() LOWBIT_INLINE_LAMBDA {
      constexpr size_t kCount = Rows * Vectors;
      F32 values[kCount];
      LOWBIT_UNROLL
      for (size_t i = 0; i < kCount; ++i) {
        const size_t row = i / Vectors;
        const size_t at = i % Vectors * kLanes;
        values[i] = read[i % Vectors](sums + row * sums_stride + at);
        if constexpr (HasResidual) {
          values[i] =
              add(values[i], load_lanes(residual + index + row * output_stride + at, lanes));
        }
      }
      const F32 a = values[0];
      const F32 b = values[1 % kCount];
      const F32 c = values[2 % kCount];
      const F32 d = values[3 % kCount];
      const U8 bytes = Reader::kFitsInt32 ? encode.from_rounded(round_to_int(a), round_to_int(b),
                                                                round_to_int(c), round_to_int(d))
                                          : encode(a, b, c, d);
      if constexpr (Rows == 1) {
        store_bytes(output + index, bytes, Vectors * lanes);
      } else {
        store_parts<Rows>(output + index, output_stride, bytes);
      }
      sums += Rows * sums_stride;
      index += Rows * output_stride;
    };
    // Rounding to bytes takes four vectors, so narrow blocks give it several rows.
    constexpr size_t kRows = 4 / Vectors;
    size_t left = block.rows;
    for (; kRows > 1 && lanes == kLanes && left >= kRows; left -= kRows)
      write_rows.template operator()<kRows>();
    for (; left > 0; --left) write_rows.template operator()<1>();
  }
};

struct SumWriter {
  template <size_t Vectors>
  static LOWBIT_INLINE void write(const OutputStage& stage, const SumBlock& block, size_t column,
                                  size_t lanes) {
    const I32 low = splat(stage.min_sum);
    const I32 high = splat(stage.max_sum);
    auto* output = static_cast<int32_t*>(block.output);
    for_each_row(block, column, [&](const int32_t* sums, size_t index) LOWBIT_INLINE_LAMBDA {
      LOWBIT_UNROLL
      for (size_t at = 0; at < Vectors * kLanes; at += kLanes) {
        store_lanes(output + index + at, min(max(load<I32>(sums + at), low), high), lanes);
      }
    });
  }
};

template <typename Writer>
void write_block(const OutputStage& stage, const SumBlock& block) {
  size_t column = 0;
  const size_t channels = block.channels;
  for (; column + 4 * kLanes <= channels; column += 4 * kLanes) {
    Writer::template write<4>(stage, block, column, kLanes);
  }
  if (column + 2 * kLanes <= channels) {
    Writer::template write<2>(stage, block, column, kLanes);
    column += 2 * kLanes;
  }
  if (column + kLanes <= channels) {
    Writer::template write<1>(stage, block, column, kLanes);
    column += kLanes;
  }
  if (column < channels) Writer::template write<1>(stage, block, column, channels % kLanes);
}

template <bool HasResidual>
void write_scaled_rows(const OutputStage& stage, const SumBlock& block) {
  if (stage.rows.side_depth > 0) {
    return write_block<FloatWriter<ScaledRowReader<true>, float, HasResidual>>(stage, block);
  }
  write_block<FloatWriter<ScaledRowReader<false>, float, HasResidual>>(stage, block);
}

}  // namespace

LOWBIT_DEFINE_KERNELS(OutputStageKernels, output_stage) = {
    .float_to_f32 = {write_block<FloatWriter<FloatReader, float, false>>,
                     write_block<FloatWriter<FloatReader, float, true>>},
    .float_to_f16 = {write_block<FloatWriter<FloatReader, Half, false>>,
                     write_block<FloatWriter<FloatReader, Half, true>>},
    .integer_to_f32 = {write_block<FloatWriter<IntegerReader, float, false>>,
                       write_block<FloatWriter<IntegerReader, float, true>>},
    .integer_to_f16 = {write_block<FloatWriter<IntegerReader, Half, false>>,
                       write_block<FloatWriter<IntegerReader, Half, true>>},
    .float_to_mapped = {write_block<FloatWriter<MappedReader<FloatReader>, float, false>>,
                        write_block<FloatWriter<MappedReader<FloatReader>, float, true>>},
    .integer_to_mapped = {write_block<FloatWriter<MappedReader<IntegerReader>, float, false>>,
                          write_block<FloatWriter<MappedReader<IntegerReader>, float, true>>},
    .scaled_rows_to_f32 = {write_scaled_rows<false>, write_scaled_rows<true>},
    .integer_to_bytes = {write_block<ByteWriter<IntegerReader, false>>,
                         write_block<ByteWriter<IntegerReader, true>>},
    .plain_to_bytes = {write_block<ByteWriter<PlainReader, false>>,
                       write_block<ByteWriter<PlainReader, true>>},
    .integer_to_s32 = write_block<SumWriter>,
};

}  // namespace lowbit::kernels
