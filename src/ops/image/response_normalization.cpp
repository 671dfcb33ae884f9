#include "ops/image/response_normalization.h"

#include <algorithm>
#include <cmath>

#include "base/math/functions.h"
#include "base/parallel.h"
#include "ops/copy/copying.h"

namespace lowbit::ops {
namespace {

constexpr size_t kResponseGrain = 2048;

struct Sizes {
  size_t outer;
  size_t channels;
  size_t inner;
};

template <typename T>
T power(T base, float beta) {
  if (beta != 0.75F) return static_cast<T>(math::pow(double{base}, double{beta}));
  const T root = std::sqrt(base);
  return root * std::sqrt(root);
}

template <typename T>
void normalize(const ResponseSpec& spec, Sizes sizes, const Buffers& buffers, Executor& executor) {
  const auto* x = static_cast<const T*>(buffers.inputs[0]);
  auto* y = static_cast<T*>(buffers.outputs[0]);
  const T factor = T{spec.alpha} / static_cast<T>(spec.size);
  const auto size = static_cast<size_t>(spec.size);
  const auto normalize_rows = [&](size_t row, size_t end, int) {
    for (size_t c = row % sizes.channels; row < end;
         ++row, c = c + 1 < sizes.channels ? c + 1 : 0) {
      const size_t before = std::min(c, (size - 1) / 2) * sizes.inner;
      const size_t after = std::min(sizes.channels - 1 - c, size / 2) * sizes.inner;
      for (size_t at = row * sizes.inner; at < (row + 1) * sizes.inner; ++at) {
        T sum = 0;
        for (size_t i = at - before; i <= at + after; i += sizes.inner) sum += x[i] * x[i];
        y[at] = x[at] / power(spec.bias + factor * sum, spec.beta);
      }
    }
  };
  parallel_ranges(executor, sizes.outer * sizes.channels, kResponseGrain / sizes.inner,
                  normalize_rows);
}

}  // namespace

Step response_normalization_step(const ResponseSpec& spec, DType type, const Shape& shape,
                                 size_t axis) {
  const Sizes sizes{count_of(shape, 0, axis), static_cast<size_t>(shape[axis]),
                    count_of(shape, axis + 1, shape.size())};
  const auto typed = type == DType::f32 ? normalize<float> : normalize<double>;
  const auto run = [=](const Buffers& buffers, Executor& executor) {
    typed(spec, sizes, buffers, executor);
  };
  return {.output_shape = shape, .kernel = "normalization/loop", .run = run};
}

}  // namespace lowbit::ops
