#include "ops/attention/attention.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "support/reference.h"

namespace lowbit::test {
namespace {

using ops::AttentionSpec;
using ops::ScoreMask;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor attend(const AttentionSpec& spec, const std::vector<Tensor>& inputs) {
  return run_everywhere(
      [&](const kernels::Table& table) { return ops::prepare_attention(spec, table); }, inputs,
      DType::f32);
}

// Inputs of rank 4, in f64, with every score of a row at hand.
class Reference {
 public:
  Reference(AttentionSpec spec, const std::vector<Tensor>& inputs) : spec_(std::move(spec)) {
    for (const Tensor& input : inputs) {
      values_.push_back(values_of(input));
      shapes_.push_back(input.shape());
    }
  }

  std::vector<double> run() const {
    std::vector<double> output;
    for_each_index({shapes_[0].begin(), shapes_[0].end() - 1}, [&](const Index& row) {
      std::vector<double> weights;
      weights.reserve(static_cast<size_t>(shapes_[1][2]));
      for (int64_t key = 0; key < shapes_[1][2]; ++key) weights.push_back(score(row, key));
      const double peak = *std::max_element(weights.begin(), weights.end());
      double total = 0;
      for (double& weight : weights) total += weight = std::exp(weight - peak);
      for (int64_t channel = 0; channel < shapes_[2][3]; ++channel) {
        double sum = 0;
        for (int64_t key = 0; key < shapes_[1][2]; ++key) {
          sum += weights[static_cast<size_t>(key)] * shared(2, row, key, channel);
        }
        output.push_back(sum / total);
      }
    });
    return output;
  }

 private:
  double at(size_t input, const Index& index) const {
    return values_[input][position_of(index, shapes_[input])];
  }
  double shared(size_t input, const Index& row, int64_t key, int64_t channel) const {
    return at(input, {row[0], row[1] / (shapes_[0][1] / shapes_[1][1]), key, channel});
  }

  double score(const Index& row, int64_t key) const {
    double sum = 0;
    for (int64_t k = 0; k < shapes_[0][3]; ++k) {
      sum += at(0, {row[0], row[1], row[2], k}) * shared(1, row, key, k);
    }
    sum *= spec_.scale.value_or(1 / std::sqrt(static_cast<float>(shapes_[0][3])));
    if (spec_.softcap > 0) sum = std::tanh(sum / spec_.softcap) * spec_.softcap;
    for (size_t i = 0; i < spec_.masks.size(); ++i) {
      const double mask = at(3 + i, {row[0], row[1], row[2], key});
      const auto [kind, fill] = spec_.masks[i];
      const bool is_kept = (mask != 0) == (kind == ScoreMask::keep_if_true);
      sum = kind == ScoreMask::add ? sum + mask : (is_kept ? sum : fill);
    }
    const bool is_hidden = (spec_.look_ahead >= 0 && key > row[2] + spec_.look_ahead) ||
                           (spec_.look_back >= 0 && key < row[2] - spec_.look_back);
    return is_hidden ? -kInfinity : sum;
  }

  AttentionSpec spec_;
  std::vector<std::vector<double>> values_;
  std::vector<Shape> shapes_;
};

struct Sizes {
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_size;
};

std::vector<Tensor> random_inputs(Random& random, const Sizes& sizes, int64_t heads = 2) {
  return {random_tensor(random, DType::f32, {1, heads, sizes.queries, sizes.depth}),
          random_tensor(random, DType::f32, {1, 2, sizes.keys, sizes.depth}),
          random_tensor(random, DType::f32, {1, 2, sizes.keys, sizes.value_size})};
}

void check(const AttentionSpec& spec, const std::vector<Tensor>& inputs) {
  expect_near(attend(spec, inputs), Reference(spec, inputs).run(), 0, 2e-6);
}

TEST(Attention, MatchesF64AcrossTilesBandsAndPanels) {
  Random random(1);
  for (const Sizes& sizes : {Sizes{1, 1, 1, 1}, Sizes{1, 600, 16, 16}, Sizes{25, 17, 7, 70},
                             Sizes{3, 257, 33, 64}, Sizes{270, 5, 3, 9}}) {
    check({.scale = 1.5F}, random_inputs(random, sizes));
  }
}

TEST(Attention, SharesHeadsAndLimitsTheWindow) {
  Random random(2);
  check({.has_heads = true, .look_ahead = 0}, random_inputs(random, {30, 30, 5, 6}, 6));
  check({.has_heads = true, .softcap = 0.5F, .look_back = 9, .look_ahead = 2},
        random_inputs(random, {300, 300, 2, 2}));
}

TEST(Attention, AppliesBroadcastMasksInOrder) {
  Random random(3);
  for (const Shape& shape : {Shape{1, 2, 5, 270}, Shape{1, 1, 1, 270}, Shape{1, 2, 5, 1}}) {
    std::vector<Tensor> inputs = random_inputs(random, {5, 270, 4, 4});
    std::vector<double> flags;
    for_each_index(shape, [&](const Index&) { flags.push_back(random_int(random, 0, 3) > 0); });
    const Tensor condition = tensor_of(DType::u8, shape, flags);  // A boolean is a byte.
    inputs.insert(inputs.end(), {condition, random_tensor(random, DType::f32, shape), condition});
    check(
        {.masks = {{ScoreMask::keep_if_false, 2}, {ScoreMask::add}, {ScoreMask::keep_if_true, -1}}},
        inputs);
  }
}

TEST(Attention, RecoversFromAWhollyMaskedTile) {
  Random random(4);
  std::vector<Tensor> inputs = random_inputs(random, {2, 520, 4, 4});
  std::vector<double> mask(1040, -kInfinity);
  mask[515] = mask[516] = -500;  // The second row stays masked, and so is NaN.
  inputs.push_back(tensor_of(DType::f32, {1, 1, 2, 520}, mask));
  const AttentionSpec spec{.scale = 0, .masks = {{}}};
  check(spec, inputs);
}

TEST(Attention, GivesARowTheSameBitsAloneAsAmongOthers) {
  Random random(5);
  std::vector<Tensor> inputs = random_inputs(random, {40, 300, 8, 8});
  const Tensor all = attend({}, inputs).slice(2, 31, 32).contiguous();
  inputs[0] = inputs[0].slice(2, 31, 32).contiguous();
  expect_values(attend({}, inputs), values_of(all));
}

TEST(Attention, ReadsAndWritesThroughTransposes) {
  Random random(6);
  const std::vector<Tensor> inputs = random_inputs(random, {7, 70, 5, 18});
  const std::vector<int> merged = {0, 2, 1, 3};
  const std::vector<int> swapped = {0, 1, 3, 2};
  const Tensor output =
      attend({.input_orders = {merged, swapped, merged}, .output_order = merged},
             {inputs[0].permute(merged).contiguous(), inputs[1].permute(swapped).contiguous(),
              inputs[2].permute(merged).contiguous()});
  expect_values(output.permute(merged).contiguous(), values_of(attend({}, inputs)));
}

TEST(Attention, NeedsNoMoreWorkspaceForLongerSequences) {
  const auto prepared = ops::prepare_attention({});
  const auto workspace = [&](int64_t length) {
    return prepared->reshape(std::vector(3, Shape{length, 64})).workspace.size(2);
  };
  EXPECT_EQ(workspace(1000), workspace(1000000));
}

TEST(Attention, WeighsKeysOfNoDepthAlike) {
  const Tensor none = Tensor::empty(DType::f32, {2, 0});
  expect_values(attend({}, {none, none, tensor_of(DType::f32, {2, 1}, {1, 4})}), {2.5, 2.5});
}

}  // namespace
}  // namespace lowbit::test
