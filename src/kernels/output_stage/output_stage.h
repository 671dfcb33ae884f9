// Turns the sums of a convolution or product into its output. Every algorithm leaves a small block
// of sums in the first-level cache and calls one of these, so each formula exists once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/byte_range.h"

namespace lowbit::kernels {

/// Arrays with a value for each channel must be readable this many values past their end.
inline constexpr size_t kChannelSlack = 64;

/// Rows of 32-bit sums, and the place of their results. Each row of sums is readable in whole
/// vectors. Strides count elements.
struct SumBlock {
  const void* sums;
  size_t sums_stride;
  size_t rows;
  size_t first_channel;
  size_t channels;
  size_t first_output;  ///< The index of the first result, in `output` and in `residual`.
  size_t output_stride;
  void* output;
  const void* residual;  ///< May be `output`.
};

struct ResidualStage {
  float min;  ///< Clamp a float sum.
  float max;
  float product_factor;  ///< The rest serve an 8-bit sum.
  float residual_factor;
  ByteRange residual;
  ByteRange sum;
};

/// What differs between the rows of an output, which are `output_stride` apart.
struct RowStage {
  const float* multipliers;
  /// A float product of [row][side_depth] and [side_depth][side_stride], as one chain of `fma`.
  const float* side_values;
  const float* side_weights;
  size_t side_depth;
  size_t side_stride;
};

struct Instruction;

struct OutputStage {
  using Write = void (*)(const OutputStage&, const SumBlock&);

  Write write;
  size_t element_size;  ///< Of the output.
  const float* multipliers;
  const float* offsets;
  struct {
    const float* offsets;
    const float* scales;
    const float* shifts;
  } map;
  /// Added to int32 sums without overflow, if not null.
  const int32_t* late_bias;
  /// Integer sums arrive already rounded to f32, because they did not fit 32 bits.
  bool sums_are_rounded;
  float min;
  float max;
  int32_t min_sum;
  int32_t max_sum;
  ByteRange range;
  ResidualStage residual;
  RowStage rows;
  /// For `ExpressionKernels::write_activated`.
  struct {
    const Instruction* program;
    const float* const* lists;  ///< The operands after the first, with a value for each channel.
    size_t list_count;
    Write write_input;
  } activation;
};

/// Each pair is without and with a residual.
struct OutputStageKernels {
  /// `clamp(sum + offset)`.
  OutputStage::Write float_to_f32[2];
  OutputStage::Write float_to_f16[2];
  /// `clamp(float(sum) * multiplier + offset)`.
  OutputStage::Write integer_to_f32[2];
  OutputStage::Write integer_to_f16[2];
  /// Both of those, with the map `(x + offset) * scale + shift` before the clamp, to f32.
  OutputStage::Write float_to_mapped[2];
  OutputStage::Write integer_to_mapped[2];
  /// `clamp(float(sum) * row's multiplier * multiplier + side product + offset)`.
  OutputStage::Write scaled_rows_to_f32[2];
  /// `float(sum) * multiplier + offset`, encoded in `range`.
  OutputStage::Write integer_to_bytes[2];
  /// The same without offsets, late bias or rounded sums, where nothing to round reaches 2^31.
  OutputStage::Write plain_to_bytes[2];
  /// `clamp(sum, min_sum, max_sum)`.
  OutputStage::Write integer_to_s32;
};

}  // namespace lowbit::kernels
