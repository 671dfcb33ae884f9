// With covariances C = L L', the error e of one output's weights costs |e L|^2, whose j-th term
// depends only on e[j], e[j + 1], ... So the weights are rounded from the last to the first, each
// to the level that makes its own term least. The method is that of GPTQ (Frantar et al., 2022).
#include "calibration/rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "lowbit/matmul.h"

namespace lowbit::calibration {
namespace {

constexpr size_t kLargestBlock = 576;
/// Below this size, packing for the matrix product costs more than it saves.
constexpr size_t kSmallestPackedBlock = 32;
constexpr float kLargestLevel = 127;
/// Damping, added to the covariances' diagonal as a fraction of the mean variance: a minimum, and a
/// part that grows when there are few samples for each column. It keeps errors from being pushed
/// into directions that the samples happened to miss.
constexpr double kLeastDamping = 0.01;
constexpr double kSamplingDamping = 0.1;

int64_t signed_size(size_t size) { return static_cast<int64_t>(size); }

/// Adds `rows` transposed times `rows` to `products`.
void add_products(const Tensor& rows, std::vector<float>& products, Executor& executor) {
  const auto size = static_cast<size_t>(rows.shape()[1]);
  if (size >= kSmallestPackedBlock) {
    const Tensor result = MatMul(rows.contiguous(), {})(rows.permute({1, 0}), executor);
    const float* added = result.data<float>();
    for (size_t i = 0; i < products.size(); ++i) products[i] += added[i];
    return;
  }
  for (int64_t index = 0; index < rows.shape()[0]; ++index) {
    const float* row = rows.data<float>() + index * rows.strides()[0];
    for (size_t i = 0; i < size; ++i) {
      for (size_t j = 0; j < size; ++j) products[i * size + j] += row[i] * row[j];
    }
  }
}

/// Replaces the upper triangle by that of L'. Returns false if the matrix is not positive definite.
bool factorize(std::vector<double>& matrix, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    double* row = &matrix[i * size];
    for (size_t k = 0; k < i; ++k) {
      const double* earlier = &matrix[k * size];
      const double factor = earlier[i];
      for (size_t j = i; j < size; ++j) row[j] -= factor * earlier[j];
    }
    if (!(row[i] > 0) || !std::isfinite(row[i])) return false;
    const double root = std::sqrt(row[i]);
    for (size_t j = i; j < size; ++j) row[j] /= root;
  }
  return true;
}

/// How rounding errors pass between the columns of a block.
struct Feedback {
  /// The columns by rising variance. They are rounded from the last, so the most important ones go
  /// while many others can still make up for their error.
  std::vector<size_t> order;
  /// At [i][j], for j < i in that order: the share of i's error that is added to j.
  std::vector<float> shares;
};

Feedback feedback_of(const std::vector<double>& covariances, size_t size, double damping) {
  Feedback result = {std::vector<size_t>(size), std::vector<float>(size * size)};
  std::iota(result.order.begin(), result.order.end(), 0);
  const auto variance = [&](size_t i) { return covariances[i * size + i]; };
  double trace = 0;
  for (size_t i = 0; i < size; ++i) trace += variance(i);
  if (!(trace > 0) || !std::isfinite(trace)) return result;
  std::ranges::sort(result.order, {}, [&](size_t i) { return std::pair(variance(i), i); });

  std::vector<double> matrix(size * size);
  for (size_t i = 0; i < size; ++i) {
    for (size_t j = i; j < size; ++j) {
      matrix[i * size + j] = covariances[result.order[i] * size + result.order[j]];
    }
    matrix[i * size + i] += damping * trace / static_cast<double>(size);
  }
  if (!factorize(matrix, size)) return result;
  for (size_t j = 0; j < size; ++j) {
    for (size_t i = j + 1; i < size; ++i) {
      result.shares[i * size + j] = static_cast<float>(matrix[j * size + i] / matrix[j * size + j]);
    }
  }
  return result;
}

void round_row(const Feedback& feedback, const float* weights, float scale, int8_t* levels,
               std::span<float> carried) {
  const size_t size = carried.size();
  std::fill(carried.begin(), carried.end(), 0.0F);
  for (size_t i = size; i-- > 0;) {
    const size_t column = feedback.order[i];
    const float exact = weights[column] / scale;
    const float level =
        std::nearbyint(std::fmin(std::fmax(exact + carried[i], -kLargestLevel), kLargestLevel));
    levels[column] = static_cast<int8_t>(level);
    const float* shares = &feedback.shares[i * size];
    for (size_t j = 0; j < i; ++j) carried[j] += (exact - level) * shares[j];
  }
}

}  // namespace

InputMoments::InputMoments(int64_t groups, int64_t columns)
    : groups_(static_cast<size_t>(groups)), columns_(static_cast<size_t>(columns)) {
  require(groups > 0 && columns > 0, "a layer needs at least one group and one column");
  shifts_.resize(static_cast<size_t>(checked_mul(groups, columns)));
  sums_.resize(shifts_.size());
  const size_t size = even_part(columns_, kLargestBlock);
  for (size_t group = 0; group < groups_; ++group) {
    for (size_t first = 0; first < columns_; first += size) {
      blocks_.push_back({group * columns_ + first, std::min(size, columns_ - first), {}});
    }
  }
}

void InputMoments::add(const Tensor& rows, Executor& executor) {
  const size_t width = shifts_.size();
  require(rows.rank() == 2 && rows.shape()[1] == signed_size(width), "the rows have shape ",
          rows.shape(), ", but must be ", width, " wide");
  const DefaultFloatMode mode;
  const Tensor copy = rows.clone();
  float* data = copy.data<float>();
  size_t count = 0;
  for (const float* row = data; row != data + copy.size(); row += width) {
    if (!std::all_of(row, row + width, [](float x) { return std::isfinite(x); })) continue;
    if (row != data + count * width) std::copy_n(row, width, data + count * width);
    ++count;
  }
  if (count == 0) return;
  for (size_t row = 0; rows_ == 0 && row < count; ++row) {
    for (size_t i = 0; i < width; ++i)
      shifts_[i] += data[row * width + i] / static_cast<float>(count);
  }
  for (float* row = data; row != data + count * width; row += width) {
    for (size_t i = 0; i < width; ++i) {
      row[i] -= shifts_[i];
      sums_[i] += row[i];
    }
  }
  rows_ += count;
  const Tensor shifted = copy.slice(0, 0, signed_size(count));
  for (Block& block : blocks_) {
    block.products.resize(block.size * block.size);
    add_products(shifted.slice(1, signed_size(block.first), signed_size(block.first + block.size)),
                 block.products, executor);
  }
}

Tensor InputMoments::means() const {
  const DefaultFloatMode mode;
  Tensor result = Tensor::empty(DType::f32, {signed_size(groups_), signed_size(columns_)});
  const auto count = static_cast<double>(std::max<size_t>(rows_, 1));
  for (size_t i = 0; i < sums_.size(); ++i) {
    result.data<float>()[i] = static_cast<float>(shifts_[i] + sums_[i] / count);
  }
  return result;
}

std::vector<double> InputMoments::covariances(const Block& block, bool centred) const {
  std::vector<double> result(block.size * block.size);
  if (rows_ == 0) return result;
  const auto count = static_cast<double>(rows_);
  const float* shifts = &shifts_[block.first];
  std::vector<double> offsets(block.size);
  for (size_t i = 0; i < block.size; ++i) offsets[i] = sums_[block.first + i] / count;
  for (size_t i = 0; i < block.size; ++i) {
    for (size_t j = 0; j < block.size; ++j) {
      const double means = centred ? 0 : (shifts[i] + offsets[i]) * (shifts[j] + offsets[j]);
      result[i * block.size + j] =
          block.products[i * block.size + j] / count - offsets[i] * offsets[j] + means;
    }
  }
  return result;
}

Tensor InputMoments::round(const Tensor& weights, const Tensor& scales, bool centred,
                           Executor& executor) const {
  const Shape& shape = weights.shape();
  require(shape.size() == 3 && shape[0] == signed_size(groups_) &&
              shape[2] == signed_size(columns_) && scales.shape() == Shape{shape[0], shape[1]},
          "weights of shape ", shape, " and scales of shape ", scales.shape(), " do not fit ",
          groups_, " groups of ", columns_, " columns");
  const DefaultFloatMode mode;
  const Tensor dense_weights = weights.contiguous();
  const Tensor dense_scales = scales.contiguous();
  Tensor result = Tensor::empty(DType::s8, shape);
  const float* from = dense_weights.data<float>();
  const float* steps = dense_scales.data<float>();
  int8_t* to = result.data<int8_t>();
  const auto outputs = static_cast<size_t>(shape[1]);
  std::vector<float> carried(static_cast<size_t>(executor.threads()) * kLargestBlock);
  for (const Block& block : blocks_) {
    const double columns_per_row =
        static_cast<double>(block.size) / static_cast<double>(std::max<size_t>(rows_, 1));
    const Feedback feedback = feedback_of(covariances(block, centred), block.size,
                                          kLeastDamping + kSamplingDamping * columns_per_row);
    parallel_for(executor, outputs, [&](size_t output, int thread) {
      const size_t row = block.first / columns_ * outputs + output;
      const size_t start = row * columns_ + block.first % columns_;
      round_row(feedback, from + start, steps[row], to + start,
                {&carried[static_cast<size_t>(thread) * kLargestBlock], block.size});
    });
  }
  return result;
}

}  // namespace lowbit::calibration
