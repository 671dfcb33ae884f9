#include "ops/attention/rotary_angles.h"

#include "base/math/functions.h"
#include "base/parallel.h"
#include "tensor/shape.h"

namespace lowbit::ops {

Step rotary_angles_step(const RotaryFrequencies& frequencies, std::span<const Shape> inputs) {
  const auto count = static_cast<size_t>(element_count(inputs[0]));
  Shape shape = inputs[0];
  shape.push_back(std::ssize(frequencies.usual));
  const auto run = [&frequencies, count](const Buffers& buffers, Executor& executor) {
    parallel_ranges(executor, count, 2, [&](size_t row, size_t end, int) {
      for (size_t at = row * frequencies.usual.size(); row < end; ++row) {
        const auto position =
            static_cast<double>(static_cast<const int64_t*>(buffers.inputs[0])[row]);
        const bool is_long = static_cast<const uint8_t*>(buffers.inputs[1])[row] != 0 &&
                             !frequencies.long_range.empty();
        for (const double frequency : is_long ? frequencies.long_range : frequencies.usual) {
          static_cast<float*>(buffers.outputs[0])[at] =
              static_cast<float>(math::cos(position * frequency) * frequencies.magnitude);
          static_cast<float*>(buffers.outputs[1])[at++] =
              static_cast<float>(math::sin(position * frequency) * frequencies.magnitude);
        }
      }
    });
  };
  return {.output_shape = std::move(shape), .kernel = "angles/loop", .run = run};
}

}  // namespace lowbit::ops
