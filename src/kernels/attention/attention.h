// What attention does around its two matrix products, which are those of kernels/gemm.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lowbit::kernels {

/// A row that is stored in pieces, as a product leaves it. Sizes count floats.
struct PiecewiseRow {
  const float* from;
  size_t from_stride;  ///< From piece to piece.
  float* to;
  size_t to_stride;
  size_t piece;  ///< Whole vectors.
  size_t count;
};

/// A softmax over the scores seen so far.
struct RunningSoftmax {
  float peak;       ///< Starts as -inf.
  float shrinkage;  ///< What brings earlier weights to the latest peak.
  double total;     ///< Of `exp(score - peak)`.
};

/// Scores are readable and writable in whole vectors. A mask has one value for each score, or with
/// a `step` of 0 one for all.
struct AttentionKernels {
  /// Copies rows `stride` apart to rows without gaps, each filled up to whole vectors with zeros.
  void (*pack)(const float* from, size_t stride, size_t rows, size_t columns, float* to);
  /// `to = fma(from, factor, 0)`.
  void (*scale)(const PiecewiseRow& row, float factor);
  /// `tanh(score / limit) * limit`.
  void (*cap)(float* scores, size_t count, float limit);
  /// If `excludes`, a mask of -inf gives -inf whatever the score.
  void (*add)(float* scores, size_t count, const float* mask, size_t step, bool excludes);
  /// Replaces a score by `fill` unless its mask, as a truth value, equals `keep`.
  void (*select)(float* scores, size_t count, const uint8_t* mask, size_t step, bool keep,
                 float fill);
  /// Takes `count` more scores of each row into its softmax, and turns them into
  /// `exp(score - peak)`, or 0 where that is below e^-64.
  void (*weigh)(float* scores, size_t stride, size_t rows, size_t count, RunningSoftmax* softmaxes);
};

}  // namespace lowbit::kernels
