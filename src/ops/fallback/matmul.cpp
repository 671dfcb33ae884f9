#include "ops/fallback/matmul.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/parallel.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/cast.h"
#include "tensor/shape.h"
#include "tensor/strided.h"

namespace lowbit::ops {
namespace {

/// About the fewest multiply-adds that are worth a task of their own.
constexpr int64_t kMatMulGrain = 8192;

struct Rows {
  std::vector<CopyAxis> axes;  // From a row of the output to its row of `a` and its matrix of `b`.
  int64_t count;
  int64_t depth;
  int64_t width;
};

template <typename T>
void multiply_row(const T* a, const T* b, T* out, int64_t depth, int64_t width) {
  std::fill_n(out, width, T{0});
  for (int64_t k = 0; k < depth; ++k, b += width) {
    for (int64_t n = 0; n < width; ++n) {
      if constexpr (std::is_floating_point_v<T>) {
        out[n] = std::fma(a[k], b[n], out[n]);
      } else {
        out[n] += a[k] * b[n];
      }
    }
  }
}

template <typename T>
void multiply(const Rows& rows, const Buffers& buffers, Executor& executor) {
  const auto* a = static_cast<const T*>(buffers.inputs[0]);
  const auto* b = static_cast<const T*>(buffers.inputs[1]);
  const auto grain =
      static_cast<size_t>(kMatMulGrain / std::max<int64_t>(rows.depth * rows.width, 1));
  const auto multiply_rows = [&](size_t begin, size_t end, int) {
    T* out = static_cast<T*>(buffers.outputs[0]) + begin * static_cast<size_t>(rows.width);
    for_each_offset(rows.axes, static_cast<int64_t>(begin), static_cast<int64_t>(end),
                    [&](int64_t row, int64_t matrix) {
                      multiply_row(a + row, b + matrix, out, rows.depth, rows.width);
                      out += rows.width;
                    });
  };
  parallel_ranges(executor, static_cast<size_t>(rows.count), grain, multiply_rows);
}

class FallbackLayer final : public Prepared {
 public:
  FallbackLayer(const Tensor& weights, const std::optional<Tensor>& bias)
      : weights_(weights.permute({1, 0}).clone()),
        bias_(elements_as<double>(bias.value_or(filled(DType::f64, {weights.shape()[0]}, 0)))) {}

  Step reshape(std::span<const Shape> inputs) const override {
    Step step = fallback_matmul_step(DType::f64, inputs[0], weights_.shape());
    const auto count = static_cast<size_t>(element_count(step.output_shape));
    step.run = [this, count, product = step.run](const Buffers& buffers, Executor& executor) {
      const std::array<const void*, 2> operands = {buffers.inputs[0], weights_.raw_data()};
      product({operands, buffers.outputs}, executor);
      const DefaultFloatMode mode;
      auto* sums = static_cast<double*>(buffers.outputs[0]);
      for (size_t i = 0; i < count; ++i) {
        sums[i] += bias_[i % bias_.size()];
        if (buffers.inputs.size() > 1) sums[i] += static_cast<const double*>(buffers.inputs[1])[i];
      }
    };
    return step;
  }

 private:
  Tensor weights_;
  std::vector<double> bias_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_fallback_layer(const Tensor& weights,
                                                 const std::optional<Tensor>& bias) {
  return std::make_unique<FallbackLayer>(weights, bias);
}

Step fallback_matmul_step(DType type, const Shape& a, const Shape& b) {
  require(a.size() >= 2 && b.size() >= 2 && a.back() == b[b.size() - 2], "the shapes ", a, " and ",
          b, " cannot be multiplied");
  Shape shape =
      broadcast_shapes(std::span(a).first(a.size() - 2), std::span(b).first(b.size() - 2));
  shape.push_back(a[a.size() - 2]);
  const Strides a_strides = broadcast_strides(a, shape.size() + 1);
  Strides b_strides = broadcast_strides(b, shape.size() + 1);
  b_strides[shape.size() - 1] = 0;  // All rows take the same matrix.
  const Rows rows{merge_axes(shape, a_strides, b_strides), element_count(shape), a.back(),
                  b.back()};
  shape.push_back(rows.width);
  const auto function = type == DType::f64      ? multiply<double>
                        : bit_width(type) == 64 ? multiply<uint64_t>
                                                : multiply<uint32_t>;
  return {
      .output_shape = shape,
      .kernel = "matmul/loop",
      .operations = 2 * static_cast<double>(element_count(shape)) * static_cast<double>(rows.depth),
      .run = [=](const Buffers& buffers, Executor& executor) {
        function(rows, buffers, executor);
      }};
}

}  // namespace lowbit::ops
