#include "ops/attention/cached_attention.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ops/attention/cache.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

// Feeds a whole sequence to a new cache, in pieces that end at `cuts`.
class CutSequence final : public ops::Prepared {
 public:
  CutSequence(const ops::CachedAttentionSpec& spec, DType type, std::vector<int64_t> cuts,
              const kernels::Table& table)
      : spec_(spec), layout_(type), cuts_(std::move(cuts)), table_(table) {
    layout_.add_layer(spec.key_heads, spec.head_size);
  }

  ops::Step reshape(std::span<const Shape> inputs) const override {
    return {.output_shape = inputs[0],
            .run = [this](const ops::Buffers& buffers, Executor& executor) {
              ops::Cache cache(layout_);
              int64_t begin = 0;
              for (const int64_t end : cuts_) {
                feed(cache, begin, end, buffers, executor);
                begin = end;
              }
            }};
  }

 private:
  void feed(ops::Cache& cache, size_t begin, size_t end, const ops::Buffers& all,
            Executor& executor) const {
    cache.open(begin, end);
    const ops::CachedRows rows = {&cache, begin, end - begin};
    const ops::CacheBatch batch(&rows, 1);
    std::vector<Shape> shapes;
    std::vector<const void*> inputs;
    for (size_t i = 0; i < 3; ++i) {
      const size_t width = (i == 0 ? spec_.heads : spec_.key_heads) * spec_.head_size;
      shapes.push_back({1, static_cast<int64_t>(rows.count), static_cast<int64_t>(width)});
      inputs.push_back(static_cast<const float*>(all.inputs[i]) + begin * width);
    }
    inputs.push_back(&batch);
    void* output = static_cast<float*>(all.outputs[0]) + begin * shapes[0][2];
    const ops::Step step = ops::cached_attention_step(spec_, shapes, table_);
    const AlignedBuffer workspace(step.workspace.size(executor.threads()));
    step.run({inputs, {&output, 1}, workspace.data()}, executor);
  }

  ops::CachedAttentionSpec spec_;
  ops::CacheLayout layout_;
  std::vector<int64_t> cuts_;
  const kernels::Table& table_;
};

// The heads as a cache of this type holds them.
std::vector<double> as_cached(const Tensor& heads, size_t size, DType type) {
  std::vector<double> stored;
  for (const float* head = heads.data<float>(); std::ssize(stored) < heads.size(); head += size) {
    float largest = 0;
    for (size_t i = 0; i < size; ++i) largest = std::max(largest, std::abs(head[i]));
    for (size_t i = 0; i < size; ++i) {
      stored.push_back(type == DType::f16 ? to_float(to_half(head[i]))
                                          : std::rint(head[i] * (127 / largest)) * largest / 127);
    }
  }
  return stored;
}

void expect_causal_attention(const ops::CachedAttentionSpec& spec, DType type,
                             const std::vector<Tensor>& inputs, const Tensor& actual) {
  const size_t size = spec.head_size;
  const std::vector<double> keys = as_cached(inputs[1], size, type);
  const std::vector<double> values = as_cached(inputs[2], size, type);
  for (size_t query = 0; query < actual.size() / size; ++query) {
    const size_t position = query / spec.heads;
    const size_t head = query % spec.heads / (spec.heads / spec.key_heads);
    std::vector<double> sums(size);
    double total = 0;
    for (size_t seen = 0; seen <= position; ++seen) {
      if (spec.window > 0 && seen + spec.window <= position) continue;
      const size_t at = (seen * spec.key_heads + head) * size;
      double score = 0;
      for (size_t i = 0; i < size; ++i)
        score += inputs[0].data<float>()[query * size + i] * keys[at + i];
      score *= spec.scale;
      const double weight =
          std::exp(spec.softcap > 0 ? std::tanh(score / spec.softcap) * spec.softcap : score);
      total += weight;
      for (size_t i = 0; i < size; ++i) sums[i] += weight * values[at + i];
    }
    for (size_t i = 0; i < size; ++i) {
      ASSERT_NEAR(actual.data<float>()[query * size + i], sums[i] / total, 1e-5) << query;
    }
  }
}

TEST(CachedAttention, IsCausalAttentionWithTheSameBitsForAnyCut) {
  constexpr int64_t kTokens = 262;
  Random random(1);
  const ops::CachedAttentionSpec specs[] = {
      {.heads = 3, .key_heads = 1, .head_size = 16, .scale = 3},
      {.heads = 2, .key_heads = 2, .head_size = 5, .scale = 2, .softcap = 3, .window = 130},
      {.heads = 1, .key_heads = 1, .head_size = 72, .scale = 1, .window = 7},
  };
  for (const ops::CachedAttentionSpec& spec : specs) {
    for (const DType type : {DType::f16, DType::s8}) {
      std::vector<Tensor> inputs;
      for (const size_t heads : {spec.heads, spec.key_heads, spec.key_heads}) {
        const auto width = static_cast<int64_t>(heads * spec.head_size);
        inputs.push_back(random_tensor(random, DType::f32, {1, kTokens, width}));
      }
      const auto run = [&](const std::vector<int64_t>& cuts) {
        const auto prepare = [&](const kernels::Table& table) {
          return std::make_unique<CutSequence>(spec, type, cuts, table);
        };
        return run_everywhere(prepare, inputs, DType::f32);
      };
      const Tensor whole = run({kTokens});
      expect_causal_attention(spec, type, inputs, whole);
      expect_values(run({1, 3, 126, 130, 131, 255, 256, 257, kTokens}), values_of(whole));
    }
  }
}

}  // namespace
}  // namespace lowbit::test
