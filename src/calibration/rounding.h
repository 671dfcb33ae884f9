// Rounding a layer's weights so that its outputs, and not the weights, change least. Inputs are
// correlated, so the error of one weight can be made up for by those that are not yet rounded.
#pragma once

#include <cstdint>
#include <vector>

#include "lowbit/executor.h"
#include "lowbit/tensor.h"

namespace lowbit::calibration {

/// The means and covariances of the rows that a layer's weights multiply, in constant memory.
class InputMoments {
 public:
  /// Each row has `columns` elements for each of `groups`.
  InputMoments(int64_t groups, int64_t columns);

  /// `rows` is f32 [any, groups * columns]. Rows that are not finite are left out.
  void add(const Tensor& rows, Executor& executor);

  /// f32 [groups, columns]; zeros if there was no row.
  Tensor means() const;

  /// s8 levels from -127 to 127 for f32 `weights` [groups, outputs, columns], given positive f32
  /// `scales` [groups, outputs]. If `centred`, the mean error is left for a bias to make up for.
  /// With no rows added, this rounds to the nearest.
  Tensor round(const Tensor& weights, const Tensor& scales, bool centred, Executor& executor) const;

 private:
  /// Covariances are kept only within runs of columns, so that cost is linear in their number.
  struct Block {
    size_t first;
    size_t size;
    std::vector<float> products;
  };

  std::vector<double> covariances(const Block& block, bool centred) const;

  size_t groups_;
  size_t columns_;
  size_t rows_ = 0;
  /// Taken from every row, so that a large mean does not swamp the sums: the first rows' mean.
  std::vector<float> shifts_;
  std::vector<double> sums_;
  std::vector<Block> blocks_;
};

}  // namespace lowbit::calibration
