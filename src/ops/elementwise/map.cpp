#include "ops/elementwise/map.h"

#include <utility>

#include "base/parallel.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

class Map final : public Prepared {
 public:
  explicit Map(ElementMap map) : map_(std::move(map)) {}

  Step reshape(std::span<const Shape> inputs) const override {
    const auto count = static_cast<size_t>(element_count(inputs[0]));
    return {.output_shape = inputs[0],
            .kernel = map_.kernel,
            .operations = static_cast<double>(count),
            .run = [this, count](const Buffers& buffers, Executor& executor) {
              run(buffers, count, executor);
            }};
  }

 private:
  void run(const Buffers& buffers, size_t count, Executor& executor) const {
    const auto* input = static_cast<const std::byte*>(buffers.inputs[0]);
    auto* output = static_cast<std::byte*>(buffers.outputs[0]);
    parallel_ranges(executor, count, map_.grain, [&](size_t begin, size_t end, int) {
      map_.run(input + begin * bit_width(map_.input) / 8,
               output + begin * bit_width(map_.output) / 8, end - begin);
    });
  }

  ElementMap map_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_map(ElementMap map) {
  return std::make_unique<Map>(std::move(map));
}

}  // namespace lowbit::ops
