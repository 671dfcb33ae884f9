#include "ops/quantize/row_quantization.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "kernels/dynamic/dynamic.h"
#include "ops/encoding.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

/// The fewest elements that are worth a task of their own.
constexpr size_t kRowGrain = 8192;

class RowQuantize final : public Prepared {
 public:
  RowQuantize(RowQuantizeSpec spec, const kernels::Table& table)
      : spec_(std::move(spec)), table_(table) {}

  Step reshape(std::span<const Shape> inputs) const override {
    const Shape& shape = inputs[0];
    require(!shape.empty(), "the input is a scalar, but must have rows");
    require(spec_.factors.empty() || std::ssize(spec_.factors) == shape.back(),
            "the input has shape ", shape, ", but there are ", spec_.factors.size(), " factors");
    const auto rows = static_cast<size_t>(element_count(std::span(shape).first(shape.size() - 1)));
    const kernels::RowQuantization how = {
        .length = static_cast<size_t>(shape.back()),
        .factors = spec_.factors.empty() ? nullptr : spec_.factors.data(),
        .limit = spec_.limit,
        .least_scale = spec_.least_scale,
        .divides = spec_.divides,
        .flip = sign_flip(spec_.output)};
    return {.output_shape = shape,
            .kernel = text("quantize-rows/", table_.isa),
            .run = [this, how, rows](const Buffers& buffers, Executor& executor) {
              quantize(how, rows, buffers, executor);
            }};
  }

 private:
  void quantize(const kernels::RowQuantization& how, size_t rows, const Buffers& buffers,
                Executor& executor) const {
    const size_t grain = ceil_div(kRowGrain, std::max<size_t>(how.length, 1));
    parallel_ranges(executor, rows, grain, [&](size_t begin, size_t end, int /*thread*/) {
      const size_t start = begin * how.length;
      table_.dynamic.quantize_rows(how, static_cast<const float*>(buffers.inputs[0]) + start,
                                   end - begin, static_cast<uint8_t*>(buffers.outputs[0]) + start,
                                   static_cast<float*>(buffers.outputs[1]) + begin);
    });
  }

  RowQuantizeSpec spec_;
  const kernels::Table& table_;
};

}  // namespace

bool is_supported(const RowQuantizeSpec& spec) {
  return is_8_bit(spec.output) && spec.limit >= 1 && spec.limit <= 0x1p16F &&
         spec.least_scale > 0 && std::isnormal(spec.least_scale);
}

std::unique_ptr<Prepared> prepare_row_quantize(RowQuantizeSpec spec, const kernels::Table& table) {
  require(is_supported(spec), "rows cannot be quantized to ", spec.output, " with the limit ",
          spec.limit, " and the least scale ", spec.least_scale);
  return std::make_unique<RowQuantize>(std::move(spec), table);
}

}  // namespace lowbit::ops
