// What attention does around its two matrix products, which are those of kernels/gemm.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lowbit::kernels {

/// Some rows of scores, which are readable and writable in whole vectors. Sizes count floats.
struct ScoreBand {
  float* scores;
  size_t stride;
  size_t rows;
  size_t count;
};

/// Row `r` of a mask starts at `values[offsets[r]]`. It has one value for each score, or with a
/// `stride` of 0 one for all.
template <typename T>
struct BandMask {
  const T* values;
  const size_t* offsets;
  size_t stride;
};

/// A softmax over the scores seen so far.
struct RunningSoftmax {
  float peak;       ///< Starts as -inf.
  float shrinkage;  ///< The factor that rescales earlier weights to the new peak.
  double total;     ///< Of `exp(score - peak)`.
};

struct AttentionKernels {
  /// Copies rows `stride` apart to rows without gaps, each filled up to whole vectors with zeros.
  void (*pack)(const float* from, size_t stride, size_t rows, size_t columns, float* to);
  /// `fma(from, factors[r], 0)` of row `r`, to `to[offsets[r]]` and on.
  void (*scale)(const ScoreBand& from, const float* factors, float* to, const size_t* offsets);
  /// `tanh(score / limit) * limit`.
  void (*cap)(const ScoreBand& band, float limit);
  /// If `excludes`, a mask of -inf gives -inf whatever the score.
  void (*add)(const ScoreBand& band, const BandMask<float>& mask, bool excludes);
  /// Replaces a score by `fill` unless its mask, as a truth value, equals `keep`.
  void (*select)(const ScoreBand& band, const BandMask<uint8_t>& mask, bool keep, float fill);
  /// Takes these further scores of each row into its softmax, and turns them into
  /// `exp(score - peak)`, or 0 where that is below e^-64.
  void (*weigh)(const ScoreBand& band, RunningSoftmax* softmaxes);
};

}  // namespace lowbit::kernels
