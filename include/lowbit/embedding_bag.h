#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "lowbit/executor.h"
#include "lowbit/export.h"
#include "lowbit/reduction.h"
#include "lowbit/tensor.h"

namespace lowbit {

struct EmbeddingBagOptions {
  /// The sum, mean or maximum. A bag without rows gives zeros.
  Reduce mode = Reduce::sum;
  /// For a u8 table, which must state it: its rows are those of `pack_embeddings` with 8, 4 or 2.
  int bits = 0;
  /// The offsets end with one more, where the last bag ends.
  bool include_last_offset = false;
  /// An index that is left out, and does not count for a mean. A negative one counts from the end.
  std::optional<int64_t> padding_index = {};
  /// For a pruned table: an s32 or s64 vector with the row of each index, or -1 for a row of zeros.
  std::optional<Tensor> remapping = {};
  /// f32 or f16.
  DType output = DType::f32;
};

struct Bags {
  /// s32 or s64. A vector if there are offsets; otherwise the last axis holds each bag.
  Tensor indices;
  /// s32 or s64: where each bag begins among the indices.
  std::optional<Tensor> offsets = {};
  /// For a sum: f32 or f16 factors, in the shape of the indices.
  std::optional<Tensor> weights = {};
};

/// Combines the rows of a table that each bag of indices names, like PyTorch's `EmbeddingBag`. It
/// is immutable, so threads may share it.
///
///     lowbit::EmbeddingBag bag(lowbit::pack_embeddings(table, 4), {.bits = 4});
///     lowbit::Tensor y = bag({indices, offsets}, pool);
class LOWBIT_API EmbeddingBag {
 public:
  /// `table` is a matrix of f32 or f16, or of fused rows in u8. It and the remapping are read in
  /// place, so wrapped memory must last as long as the operator.
  explicit EmbeddingBag(const Tensor& table, const EmbeddingBagOptions& options = {});

  /// The length of a result.
  int64_t columns() const noexcept;

  /// Gives [bags..., columns]. Throws if an index is out of range, or the offsets are bad.
  Tensor operator()(const Bags& bags, Executor& executor = calling_thread()) const;
  /// The same into `output`, whose rows may have gaps if it is a matrix. After an error its
  /// contents are not specified.
  void run(const Bags& bags, const Tensor& output, Executor& executor = calling_thread()) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Quantizes each row of a float matrix to 8, 4 or 2 bits, with its own scale and bias. The u8
/// result has the bytes of FBGEMM's and PyTorch's fused rows.
LOWBIT_API Tensor pack_embeddings(const Tensor& table, int bits,
                                  Executor& executor = calling_thread());
/// The values of such rows, in f32.
LOWBIT_API Tensor unpack_embeddings(const Tensor& packed, int bits,
                                    Executor& executor = calling_thread());

}  // namespace lowbit
