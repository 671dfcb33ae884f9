// LRN: each element is divided by a power of the sum of squares of its neighbouring channels.
#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "nodes/cast.h"
#include "nodes/shaping.h"
#include "ops/copying.h"

namespace lowbit::nodes {
namespace {

constexpr size_t kGrainValues = 2048;

class ResponseNormalization final : public Op, public KeepsModelAxes {
 public:
  explicit ResponseNormalization(Attributes& attributes)
      : size_(attributes.get<int64_t>("size")),
        alpha_(attributes.real("alpha", 1e-4F)),
        beta_(attributes.real("beta", 0.75F)),
        bias_(attributes.real("bias", 1)) {
    require(size_ >= 1, "the size is ", size_, ", but must be at least 1");
  }

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    const auto normalize = node.writes().type == DType::f32 ? &ResponseNormalization::run<float>
                                                            : &ResponseNormalization::run<double>;
    return [this, normalize](std::span<const Shape> shapes) {
      const Shape& shape = shapes[0];
      const size_t axis = stored_axis(1, shape.size());
      const Sizes sizes{ops::count_of(shape, 0, axis), static_cast<size_t>(shape[axis]),
                        ops::count_of(shape, axis + 1, shape.size())};
      const auto bound = [this, normalize, sizes](const ops::Buffers& buffers, Executor& executor) {
        (this->*normalize)(sizes, buffers, executor);
      };
      return Binding{{.output_shape = shape, .kernel = "plain normalization", .run = bound}};
    };
  }

 private:
  struct Sizes {
    size_t outer;
    size_t channels;
    size_t inner;
  };

  template <typename T>
  T power(T base) const {
    if (beta_ != 0.75F) return static_cast<T>(std::pow(double{base}, double{beta_}));
    const T root = std::sqrt(base);
    return root * std::sqrt(root);
  }

  template <typename T>
  void run(Sizes sizes, const ops::Buffers& buffers, Executor& executor) const {
    const auto* x = static_cast<const T*>(buffers.inputs[0]);
    auto* y = static_cast<T*>(buffers.outputs[0]);
    const T factor = T{alpha_} / static_cast<T>(size_);
    const auto size = static_cast<size_t>(size_);
    const auto normalize_rows = [&](size_t row, size_t end, int) {
      for (size_t c = row % sizes.channels; row < end;
           ++row, c = c + 1 < sizes.channels ? c + 1 : 0) {
        const size_t before = std::min(c, (size - 1) / 2) * sizes.inner;
        const size_t after = std::min(sizes.channels - 1 - c, size / 2) * sizes.inner;
        for (size_t at = row * sizes.inner; at < (row + 1) * sizes.inner; ++at) {
          T sum = 0;
          for (size_t i = at - before; i <= at + after; i += sizes.inner) sum += x[i] * x[i];
          y[at] = x[at] / power(bias_ + factor * sum);
        }
      }
    };
    parallel_ranges(executor, sizes.outer * sizes.channels, kGrainValues / sizes.inner,
                    normalize_rows);
  }

  int64_t size_;
  float alpha_;
  float beta_;
  float bias_;
};

}  // namespace

void import_lrn(Import& import) {
  check_floats(import.input(0), "the input");
  const DType type = import.input(0)->type.dtype;
  Value* input = cast(import, import.input(0), computed_as(type));
  Value* result = import.add(import.make<ResponseNormalization>(import.attributes), {input});
  import.set_output(0, cast(import, result, type));
}

}  // namespace lowbit::nodes
