// The variance is taken in a second pass, around the mean: `E[x^2] - E[x]^2` would cancel.
#include "ops/reduce/normalization.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/parallel.h"
#include "kernels/normalization/normalization.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

constexpr size_t kGrain = 8192;
// A batch of rows stays in the first-level cache.
constexpr size_t kBatchElements = 2048;
constexpr size_t kMostBatchRows = 16;

struct Statistics {
  float mean;
  float factor;
};

// Whether f32 is accurate enough for this row. It is not if a sum overflowed, if the squares were
// near underflow, or if the mean is so much larger than the deviations that its rounding shows.
bool suits_f32(Statistics row) {
  constexpr float kMostFactor = 0x1p55F;
  constexpr float kMostDeviations = 1024;
  return row.factor > 0 && row.factor < kMostFactor &&
         std::abs(row.mean) * row.factor < kMostDeviations;
}

class Normalization final : public Prepared {
 public:
  Normalization(NormalizationSpec spec, const kernels::Table& table)
      : spec_(std::move(spec)), table_(table) {}

  Step reshape(std::span<const Shape> inputs) const override {
    const std::span<const int64_t> shape = inputs[0];
    const size_t axis = normalize_axis(spec_.axis, shape.size());
    require(shape[axis] % spec_.groups == 0, "the ", shape[axis], " channels do not make ",
            spec_.groups, " equal groups");
    require(spec_.scale.empty() || std::ssize(spec_.scale) == shape.back(), "the input has ",
            shape.back(), " channels, but there are ", spec_.scale.size(), " scales");
    const int64_t rows = checked_mul(element_count(shape.first(axis)), spec_.groups);
    const int64_t length = element_count(shape.subspan(axis)) / spec_.groups;
    return {.output_shape = inputs[0],
            .kernel = text("normalization/", table_.isa),
            .operations = static_cast<double>(element_count(shape)),
            .run = [this, rows, length](const Buffers& buffers, Executor& executor) {
              run(static_cast<size_t>(rows), static_cast<size_t>(length), buffers, executor);
            }};
  }

 private:
  void run(size_t rows, size_t length, const Buffers& buffers, Executor& executor) const {
    const size_t row_bytes = length * element_size(spec_.type);
    parallel_ranges(executor, rows, kGrain / (length + 1), [&](size_t begin, size_t end, int) {
      const size_t batch = std::clamp<size_t>(kBatchElements / (length + 1), 1, kMostBatchRows);
      for (size_t first = begin; first < end; first += batch) {
        const size_t count = std::min(batch, end - first);
        const void* input = static_cast<const std::byte*>(buffers.inputs[0]) + first * row_bytes;
        void* output = static_cast<std::byte*>(buffers.outputs[0]) + first * row_bytes;
        std::array<Statistics, kMostBatchRows> statistics;
        if (spec_.type == DType::f32) {
          normalize(static_cast<const float*>(input), static_cast<float*>(output), length,
                    std::span(statistics).first(count));
        }
        for (size_t row = 0; row < count; ++row) {
          if (spec_.type == DType::f64) {
            statistics[row] =
                normalize_in_f64<double>({static_cast<const double*>(input) + row * length, length},
                                         static_cast<double*>(output) + row * length);
          }
          if (!spec_.writes_statistics) continue;
          static_cast<float*>(buffers.outputs[1])[first + row] = statistics[row].mean;
          static_cast<float*>(buffers.outputs[2])[first + row] = statistics[row].factor;
        }
      }
    });
  }

  double factor_of(double squares, size_t length) const {
    return 1 / std::sqrt(squares / static_cast<double>(length) + spec_.epsilon);
  }

  // Each pass takes all the rows, so that their divisions and roots overlap.
  void normalize(const float* input, float* output, size_t length,
                 std::span<Statistics> rows) const {
    const kernels::NormalizationKernels& kernels = table_.normalization;
    for (size_t i = 0; i < rows.size(); ++i) {
      const double sum = spec_.centers ? kernels.sum(input + i * length, length) : 0;
      rows[i].mean = static_cast<float>(sum / static_cast<double>(length));
    }
    std::array<double, kMostBatchRows> squares;
    for (size_t i = 0; i < rows.size(); ++i)
      squares[i] = kernels.sum_squares(input + i * length, length, rows[i].mean);
    for (size_t i = 0; i < rows.size(); ++i)
      rows[i].factor = static_cast<float>(factor_of(squares[i], length));
    const bool has_scale = !spec_.scale.empty();
    const size_t piece = has_scale ? spec_.scale.size() : length;
    for (Statistics& row : rows) {
      if (suits_f32(row)) {
        for (size_t at = 0; at < length; at += piece) {
          kernels.write({input + at, output + at, piece, row.mean, row.factor,
                         has_scale ? spec_.scale.data() : nullptr, spec_.shift.data()});
        }
      } else {
        row = normalize_in_f64<float>({input, length}, output);
      }
      input += length;
      output += length;
    }
  }

  template <typename T>
  Statistics normalize_in_f64(std::span<const T> input, T* output) const {
    double sum = 0;
    for (const double value : input) sum += value;
    const double mean = spec_.centers ? sum / static_cast<double>(input.size()) : 0;
    double squares = 0;
    for (const double value : input) squares += (value - mean) * (value - mean);
    const double factor = factor_of(squares, input.size());
    const size_t channels = spec_.scale.size();
    for (size_t i = 0; i < input.size(); ++i) {
      const double value = (input[i] - mean) * factor;
      output[i] = static_cast<T>(
          channels == 0 ? value : value * spec_.scale[i % channels] + spec_.shift[i % channels]);
    }
    return {static_cast<float>(mean), static_cast<float>(factor)};
  }

  NormalizationSpec spec_;
  const kernels::Table& table_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_normalization(NormalizationSpec spec,
                                                const kernels::Table& table) {
  require(spec.type == DType::f32 || spec.type == DType::f64, "the element type is ", spec.type,
          ", but must be f32 or f64");
  require(spec.groups > 0, "the number of groups is ", spec.groups, ", but must be positive");
  return std::make_unique<Normalization>(std::move(spec), table);
}

}  // namespace lowbit::ops
