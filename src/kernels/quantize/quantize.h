// Converting between f32 and the types that tensors are stored in. Inputs and outputs must not
// overlap.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lowbit/dtype.h"

namespace lowbit::kernels {

/// Runs of at least this many elements are converted one by one, with constant parameters.
inline constexpr size_t kLongRun = 256;
/// From this length on, one vector of entries covers four of elements, wherever they start. Runs
/// between this length and 1 are the slowest.
inline constexpr size_t kCoveringRun = 5;
/// The entries that must be readable after the last one of each array in `ParamRuns`.
inline constexpr size_t kParamPadding = 96;

/// The parameters of consecutive elements: element `i` takes entry `(skipped + i) / run`.
struct ParamRuns {
  const float* scales;
  const int32_t* zero_points;
  size_t run;
  size_t skipped;
  const int32_t* quotients;  ///< For a short run: `i / run`, up to `run` and in the padding.
};

/// In each, `type` is u8, s8, u16, s16 or s32, and holds every zero point.
struct QuantizeKernels {
  using Quantize = void (*)(const float* from, void* to, DType type, size_t count,
                            const ParamRuns& params);
  /// `clamp(zero_point + rne(x / scale))`; NaN gives the zero point.
  Quantize quantize_dividing;
  /// The same with `x * scale`.
  Quantize quantize_multiplying;
  /// `float(q - zero_point) * scale`.
  void (*dequantize)(const void* from, DType type, float* to, size_t count,
                     const ParamRuns& params);

  /// Clamps `count` bytes to 4 bits and packs them. A last, unused half byte becomes zero.
  void (*pack_4_bit)(const uint8_t* from, uint8_t* to, size_t count, bool is_signed);
  void (*unpack_4_bit)(const uint8_t* from, uint8_t* to, size_t count, bool is_signed);
};

}  // namespace lowbit::kernels
