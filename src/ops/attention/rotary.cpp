#include "ops/attention/rotary.h"

#include <algorithm>

#include "base/parallel.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

constexpr size_t kGrain = 8192;

/// The input as [batch, outer heads, sequence, inner heads, size].
struct Extents {
  size_t outer_heads;
  size_t sequence;
  size_t inner_heads;
  size_t size;
  size_t pairs;
  size_t angle_rows;
};

template <size_t Stride>
void rotate(const float* cosines, const float* sines, size_t pairs, float* first, float* second) {
  for (size_t i = 0; i < pairs; ++i) {
    const float x = first[i * Stride];
    const float y = second[i * Stride];
    first[i * Stride] = cosines[i] * x - sines[i] * y;
    second[i * Stride] = sines[i] * x + cosines[i] * y;
  }
}

void copy_rotated(const Extents& extents, bool interleaved, const Buffers& buffers, size_t head) {
  const size_t place = head / extents.inner_heads;
  const size_t item = place / extents.sequence / extents.outer_heads;
  const size_t row = (item * extents.sequence + place % extents.sequence) % extents.angle_rows;
  const float* cosines = static_cast<const float*>(buffers.inputs[1]) + row * extents.pairs;
  const float* sines = static_cast<const float*>(buffers.inputs[2]) + row * extents.pairs;
  const float* input = static_cast<const float*>(buffers.inputs[0]) + head * extents.size;
  float* output = static_cast<float*>(buffers.outputs[0]) + head * extents.size;
  if (input != output) std::copy_n(input, extents.size, output);
  rotate_head(cosines, sines, extents.pairs, interleaved, output);
}

Extents extents_of(const RotarySpec& spec, std::span<const Shape> inputs) {
  Shape shape = inputs[0];
  if (shape.size() == 3) {
    const int64_t pairs = inputs[1].empty() ? 0 : inputs[1].back();
    const int64_t heads = spec.infers_heads && pairs > 0 ? shape[2] / pairs / 2 : spec.heads;
    require(heads > 0 && shape[2] % heads == 0, "the ", shape[2], " channels do not make ", heads,
            " equal heads");
    shape = {shape[0], 1, shape[1], heads, shape[2] / heads};
  } else {
    require(shape.size() == 4, "the input has shape ", shape, ", but needs 3 or 4 axes");
    shape.insert(shape.begin() + 3, 1);
  }
  const int64_t rotated = spec.rotated == 0 ? shape[4] : spec.rotated;
  require(rotated >= 0 && rotated <= shape[4] && rotated % 2 == 0, "cannot rotate ", rotated,
          " of a head's ", shape[4], " channels in pairs");
  const Shape angles = {inputs[1].size() == 3 && inputs[1][0] == 1 ? 1 : shape[0], shape[2],
                        rotated / 2};
  require(inputs[1] == angles && inputs[2] == angles, "the cosines and sines have shapes ",
          inputs[1], " and ", inputs[2], ", but need ", angles);
  const auto size = [](int64_t value) { return static_cast<size_t>(value); };
  return {size(shape[1]), size(shape[2]),  size(shape[3]),
          size(shape[4]), size(angles[2]), size(checked_mul(angles[0], angles[1]))};
}

}  // namespace

void rotate_head(const float* cosines, const float* sines, size_t pairs, bool interleaved,
                 float* head) {
  if (interleaved) return rotate<2>(cosines, sines, pairs, head, head + 1);
  rotate<1>(cosines, sines, pairs, head, head + pairs);
}

Step rotary_step(const RotarySpec& spec, std::span<const Shape> inputs) {
  const Extents extents = extents_of(spec, inputs);
  const auto count = static_cast<size_t>(element_count(inputs[0]));
  return {.output_shape = inputs[0],
          .kernel = "rotary",
          .operations = 3 * static_cast<double>(count),
          .run = [spec, extents, count](const Buffers& buffers, Executor& executor) {
            if (count == 0) return;
            parallel_ranges(executor, count / extents.size, kGrain / extents.size,
                            [&](size_t begin, size_t end, int) {
                              for (size_t head = begin; head < end; ++head) {
                                copy_rotated(extents, spec.interleaved, buffers, head);
                              }
                            });
          }};
}

}  // namespace lowbit::ops
