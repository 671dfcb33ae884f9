#include "ops/recurrent/cells.h"

#include <algorithm>

#include "kernels/binary/binary.h"
#include "kernels/clip/clip.h"
#include "ops/cast.h"

namespace lowbit::ops {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

void combine(kernels::FloatBinary* kernel, const float* a, const float* b, void* result,
             size_t count) {
  kernel({{a, 0, false}, {b, 0, false}, result, 1, count}, -kInfinity, kInfinity);
}

void rescale(float* values, size_t count, float scale, float shift) {
  if (scale == 1 && shift == 0) return;
  for (size_t i = 0; i < count; ++i) values[i] = values[i] * scale + shift;
}

}  // namespace

Cells::Cells(const RecurrentDirection& direction, const RecurrentOptions& options,
             const kernels::Table& table)
    : table_(table),
      options_(options),
      size_(static_cast<size_t>(direction.state_weights.shape()[1])) {
  for (const Activation& activation : direction.activations) {
    functions_.push_back({activation, {}});
    if (activation.formula)
      functions_.back().map = unary_map(*activation.formula, DType::f32, table);
  }
  if (direction.peepholes) peepholes_ = elements_as<float>(*direction.peepholes);
}

void Cells::add(const float* a, const float* b, float* result) const {
  combine(table_.binary.add.f32, a, b, result, size_);
}

void Cells::subtract(const float* a, const float* b, float* result) const {
  combine(table_.binary.subtract.f32, a, b, result, size_);
}

void Cells::multiply(const float* a, const float* b, float* result) const {
  combine(table_.binary.multiply.f32, a, b, result, size_);
}

void Cells::activate(size_t function, float* values, size_t count) const {
  const auto& [activation, map] = functions_[function];
  rescale(values, count, activation.inner_scale, 0);
  if (map) {
    map->run(values, values, count);
  } else {
    table_.clip.clip.f32(values, values, count, activation.min, kInfinity);
  }
  rescale(values, count, activation.scale, activation.shift);
}

void Cells::clip_and_activate(size_t function, float* values, size_t count) const {
  if (options_.clip != kInfinity) {
    table_.clip.clip.f32(values, values, count, -options_.clip, options_.clip);
  }
  activate(function, values, count);
}

void Cells::peep(size_t peephole, const float* cell, float* gate) const {
  if (peepholes_.empty()) return;
  for (size_t i = 0; i < size_; ++i) gate[i] += peepholes_[peephole * size_ + i] * cell[i];
}

void Cells::rnn(float* gate, float* hidden) const {
  clip_and_activate(0, gate, size_);
  std::copy_n(gate, size_, hidden);
}

void Cells::lstm(float* gates, float* hidden, float* cell) const {
  float* input = gates;
  float* output = gates + size_;
  float* forget = gates + 2 * size_;
  float* candidate = gates + 3 * size_;
  peep(0, cell, input);
  clip_and_activate(0, input, size_);
  if (options_.couples_input_and_forget) {
    std::transform(input, input + size_, forget, [](float gate) { return 1 - gate; });
  } else {
    peep(2, cell, forget);
    clip_and_activate(0, forget, size_);
  }
  clip_and_activate(1, candidate, size_);
  multiply(input, candidate, candidate);
  multiply(forget, cell, cell);
  add(cell, candidate, cell);

  peep(1, cell, output);
  clip_and_activate(0, output, size_);
  std::copy_n(cell, size_, hidden);
  activate(2, hidden, size_);
  multiply(output, hidden, hidden);
}

void Cells::gru_reset(float* gates, const float* operand, float* result) const {
  clip_and_activate(0, gates, 2 * size_);
  multiply(gates + size_, operand, result);
}

// (1 - update) * candidate + update * hidden, in one product.
void Cells::gru_update(const float* update, float* candidate, const float* addend,
                       float* hidden) const {
  add(candidate, addend, candidate);
  clip_and_activate(1, candidate, size_);
  subtract(hidden, candidate, hidden);
  multiply(update, hidden, hidden);
  add(candidate, hidden, hidden);
}

}  // namespace lowbit::ops
