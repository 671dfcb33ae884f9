#include "ops/recurrent/cells.h"

#include <algorithm>
#include <functional>

#include "kernels/binary/binary.h"
#include "kernels/clip/clip.h"
#include "ops/elementwise/cast.h"

namespace lowbit::ops {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <typename T, typename Formula>
void combine(kernels::FloatBinary* kernel, Formula formula, const T* a, const T* b, T* result,
             size_t count) {
  if constexpr (std::is_same_v<T, float>) {
    kernel({{a, 0, false}, {b, 0, false}, result, 1, count}, -kInfinity, kInfinity);
  } else {
    for (size_t i = 0; i < count; ++i) result[i] = formula(a[i], b[i]);
  }
}

template <typename T>
void rescale(T* values, size_t count, float scale, float shift) {
  if (scale == 1 && shift == 0) return;
  for (size_t i = 0; i < count; ++i) values[i] = values[i] * scale + shift;
}

}  // namespace

template <typename T>
Cells<T>::Cells(const RecurrentDirection& direction, const RecurrentOptions& options,
                const kernels::Table& table)
    : table_(table),
      options_(options),
      size_(static_cast<size_t>(direction.state_weights.shape()[1])),
      ones_(size_, 1) {
  for (const Activation& activation : direction.activations) {
    functions_.push_back({activation, {}});
    if (activation.formula)
      functions_.back().map = unary_map(*activation.formula, dtype_of<T>(), table);
  }
  if (direction.peepholes) peepholes_ = elements_as<T>(*direction.peepholes);
}

template <typename T>
void Cells<T>::add(const T* a, const T* b, T* result) const {
  combine(table_.binary.add, std::plus<>(), a, b, result, size_);
}

template <typename T>
void Cells<T>::subtract(const T* a, const T* b, T* result) const {
  combine(table_.binary.subtract, std::minus<>(), a, b, result, size_);
}

template <typename T>
void Cells<T>::multiply(const T* a, const T* b, T* result) const {
  combine(table_.binary.multiply, std::multiplies<>(), a, b, result, size_);
}

template <typename T>
void Cells<T>::clamp(T* values, size_t count, float low, float high) const {
  if constexpr (std::is_same_v<T, float>) {
    table_.clip.clip.f32(values, values, count, low, high);
  } else {
    for (size_t i = 0; i < count; ++i) values[i] = std::clamp<T>(values[i], low, high);
  }
}

template <typename T>
void Cells<T>::activate(size_t function, T* values, size_t count) const {
  const auto& [activation, map] = functions_[function];
  rescale(values, count, activation.inner_scale, 0);
  if (map) {
    map->run(values, values, count);
  } else {
    clamp(values, count, activation.min, kInfinity);
  }
  rescale(values, count, activation.scale, activation.shift);
}

template <typename T>
void Cells<T>::clip_and_activate(size_t function, T* values, size_t count) const {
  if (options_.clip != kInfinity) {
    clamp(values, count, -options_.clip, options_.clip);
  }
  activate(function, values, count);
}

template <typename T>
void Cells<T>::peep(size_t peephole, const T* cell, T* gate) const {
  if (peepholes_.empty()) return;
  for (size_t i = 0; i < size_; ++i) gate[i] += peepholes_[peephole * size_ + i] * cell[i];
}

template <typename T>
void Cells<T>::rnn(T* gate, T* hidden) const {
  clip_and_activate(0, gate, size_);
  std::copy_n(gate, size_, hidden);
}

template <typename T>
void Cells<T>::lstm(T* gates, T* hidden, T* cell) const {
  T* input = gates;
  T* output = gates + size_;
  T* forget = gates + 2 * size_;
  T* candidate = gates + 3 * size_;
  peep(0, cell, input);
  clip_and_activate(0, input, size_);
  if (options_.couples_input_and_forget) {
    std::transform(input, input + size_, forget, [](T gate) { return 1 - gate; });
  } else {
    peep(2, cell, forget);
    clip_and_activate(0, forget, size_);
  }
  clip_and_activate(1, candidate, size_);
  multiply(input, candidate, candidate);
  multiply(forget, cell, cell);
  add(cell, candidate, cell);
  if (options_.cell_clip != kInfinity) clamp(cell, size_, -options_.cell_clip, options_.cell_clip);

  peep(1, cell, output);
  clip_and_activate(0, output, size_);
  std::copy_n(cell, size_, hidden);
  activate(2, hidden, size_);
  multiply(output, hidden, hidden);
}

template <typename T>
void Cells<T>::gru_reset(T* gates, const T* operand, T* result) const {
  clip_and_activate(0, gates, 2 * size_);
  multiply(gates + size_, operand, result);
}

// The shorter `candidate + update * (hidden - candidate)` would round away a small state that the
// gate keeps.
template <typename T>
void Cells<T>::gru_update(T* update, T* candidate, const T* addend, T* hidden) const {
  add(candidate, addend, candidate);
  clip_and_activate(1, candidate, size_);
  multiply(update, hidden, hidden);
  subtract(ones_.data(), update, update);
  multiply(update, candidate, candidate);
  add(candidate, hidden, hidden);
}

template class Cells<float>;
template class Cells<double>;

}  // namespace lowbit::ops
