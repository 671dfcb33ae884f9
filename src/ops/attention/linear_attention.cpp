#include "ops/attention/linear_attention.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"

namespace lowbit::ops {
namespace {

size_t head_size(const Shape& shape, int64_t heads) {
  require(shape[2] > 0 && shape[2] % heads == 0, "the ", shape[2], " channels do not make ", heads,
          " equal heads");
  return static_cast<size_t>(shape[2] / heads);
}

class Recurrence {
 public:
  Recurrence(const LinearAttentionSpec& spec, std::span<const Shape> inputs)
      : spec_(spec),
        decay_input_(spec.has_past ? 4 : 3),
        heads_(static_cast<size_t>(spec.value_heads)) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape& shape = inputs[i];
      const bool is_state = i == 3 && spec.has_past;
      require(
          is_state || (shape.size() == 3 && shape[0] == inputs[0][0] && shape[1] == inputs[0][1]),
          "an input has shape ", shape, ", but all must be [batch, sequence, channels] alike");
      widths_.push_back(is_state ? 0 : static_cast<size_t>(shape[2]));
    }
    tokens_ = static_cast<size_t>(inputs[0][1]);
    key_size_ = head_size(inputs[0], spec.query_heads);
    value_size_ = head_size(inputs[2], spec.value_heads);
    require(head_size(inputs[1], spec.key_heads) == key_size_,
            "the heads of the queries and keys differ in size");
    require(!spec.has_decay || widths_[decay_input_] == heads_ ||
                widths_[decay_input_] == checked_mul(heads_, key_size_),
            "the decay needs a value for each head, or for each of its key channels");
    require(!spec.has_rate || widths_.back() == 1 || widths_.back() == heads_,
            "beta needs one value, or one for each head");
    if (spec.scale == 0)
      spec_.scale = static_cast<float>(1 / std::sqrt(static_cast<double>(key_size_)));
  }

  size_t key_size() const { return key_size_; }
  size_t value_size() const { return value_size_; }

  // `unit` counts the heads of state through the batch. `update` holds one value vector.
  void run(const Buffers& buffers, size_t unit, float* update) const {
    const size_t size = key_size_ * value_size_;
    const size_t head = unit % heads_;
    float* state = static_cast<float*>(buffers.outputs[1]) + unit * size;
    std::fill_n(state, size, 0.0F);
    if (spec_.has_past)
      std::copy_n(static_cast<const float*>(buffers.inputs[3]) + unit * size, size, state);
    for (size_t i = 0, token = unit / heads_ * tokens_; i < tokens_; ++i, ++token) {
      if (spec_.has_decay) decay(row(buffers, decay_input_, token), head, state);
      write(buffers, token, head, state, update);
      read(buffers, token, head, state);
      if (!spec_.keeps_states) continue;
      std::copy_n(state, size,
                  static_cast<float*>(buffers.outputs[2]) + (token * heads_ + head) * size);
    }
  }

 private:
  const float* row(const Buffers& buffers, size_t input, size_t token) const {
    return static_cast<const float*>(buffers.inputs[input]) + token * widths_[input];
  }

  void project(const float* vector, const float* state, float* result) const {
    std::fill_n(result, value_size_, 0.0F);
    for (size_t k = 0; k < key_size_; ++k) {
      for (size_t v = 0; v < value_size_; ++v) result[v] += vector[k] * state[k * value_size_ + v];
    }
  }

  void decay(const float* factors, size_t head, float* state) const {
    for (size_t k = 0; k < key_size_; ++k) {
      const float factor = factors[widths_[decay_input_] == heads_ ? head : head * key_size_ + k];
      for (size_t v = 0; v < value_size_; ++v) state[k * value_size_ + v] *= factor;
    }
  }

  void write(const Buffers& buffers, size_t token, size_t head, float* state, float* update) const {
    const auto sharing = static_cast<size_t>(spec_.value_heads / spec_.key_heads);
    const float* key = row(buffers, 1, token) + head / sharing * key_size_;
    const float* value = row(buffers, 2, token) + head * value_size_;
    if (spec_.has_rate) {
      const float rate = row(buffers, widths_.size() - 1, token)[head % widths_.back()];
      project(key, state, update);
      for (size_t v = 0; v < value_size_; ++v) update[v] = rate * (value[v] - update[v]);
      value = update;
    }
    for (size_t k = 0; k < key_size_; ++k) {
      for (size_t v = 0; v < value_size_; ++v) state[k * value_size_ + v] += key[k] * value[v];
    }
  }

  void read(const Buffers& buffers, size_t token, size_t head, const float* state) const {
    const auto query_heads = static_cast<size_t>(spec_.query_heads);
    const size_t outputs = std::max(query_heads, heads_);
    for (size_t i = head * (outputs / heads_); i < (head + 1) * (outputs / heads_); ++i) {
      float* result = static_cast<float*>(buffers.outputs[0]) + (token * outputs + i) * value_size_;
      project(row(buffers, 0, token) + i / (outputs / query_heads) * key_size_, state, result);
      for (size_t v = 0; v < value_size_; ++v) result[v] *= spec_.scale;
    }
  }

  LinearAttentionSpec spec_;
  size_t decay_input_;
  size_t heads_;
  std::vector<size_t> widths_;
  size_t tokens_;
  size_t key_size_;
  size_t value_size_;
};

}  // namespace

LinearAttentionStep linear_attention_step(const LinearAttentionSpec& spec,
                                          std::span<const Shape> inputs) {
  const Recurrence recurrence(spec, inputs);
  const auto value_size = static_cast<int64_t>(recurrence.value_size());
  Shape state = {inputs[0][0], spec.value_heads, static_cast<int64_t>(recurrence.key_size()),
                 value_size};
  if (spec.has_past)
    require(inputs[3] == state, "the past state has shape ", inputs[3], ", not ", state);
  const WorkspaceLayout workspace = {0, checked_mul(recurrence.value_size(), sizeof(float))};
  const auto units = static_cast<size_t>(checked_mul(state[0], state[1]));
  const auto run = [recurrence, workspace, units](const Buffers& buffers, Executor& executor) {
    parallel_for(executor, units, [&](size_t unit, int thread) {
      recurrence.run(buffers, unit,
                     reinterpret_cast<float*>(workspace.thread_part(buffers.workspace, thread)));
    });
  };
  const int64_t width = checked_mul(std::max(spec.query_heads, spec.value_heads), value_size);
  LinearAttentionStep result = {{.output_shape = {inputs[0][0], inputs[0][1], width},
                                 .kernel = "linear-attention",
                                 .workspace = workspace,
                                 .run = run},
                                {state}};
  state.insert(state.begin() + 1, inputs[0][1]);
  if (spec.keeps_states) result.state_shapes.push_back(state);
  return result;
}

}  // namespace lowbit::ops
