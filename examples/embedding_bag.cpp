// The first two layers of a recommender: a bag of embeddings for each user, and a linear layer.
// Both keep their weights in 4 bits.
#include <cmath>
#include <cstdio>
#include <lowbit/lowbit.hpp>
#include <random>
#include <vector>

using lowbit::DType;
using lowbit::Tensor;

namespace {

Tensor random_matrix(int64_t rows, int64_t columns) {
  static std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Tensor matrix = Tensor::empty(DType::f32, {rows, columns});
  for (int64_t i = 0; i < matrix.size(); ++i) matrix.data<float>()[i] = uniform(random);
  return matrix;
}

}  // namespace

int main() {
  const Tensor table = random_matrix(1000, 64);
  const Tensor weights = random_matrix(16, 64);

  // Three users, who have seen three items, one and two.
  int64_t items[] = {4, 17, 903, 55, 4, 620};
  int64_t starts[] = {0, 3, 4};
  const lowbit::Bags users = {Tensor::wrap(items, DType::s64, {6}),
                              Tensor::wrap(starts, DType::s64, {3})};

  const lowbit::EmbeddingBag bag(lowbit::pack_embeddings(table, 4),
                                 {.mode = lowbit::Reduce::mean, .bits = 4});
  // A scale and a zero point for each 32 weights. Here all blocks have the same range.
  const auto blocks = lowbit::QuantParams::per_block(std::vector<double>(32, 1.0 / 7),
                                                     std::vector<int64_t>(32, 0), 1, 32);
  const lowbit::MatMul linear(lowbit::quantize(weights, DType::s4, blocks), {},
                              {.transposed = true});
  const Tensor scores = linear(bag(users));

  const lowbit::EmbeddingBag float_bag(table, {.mode = lowbit::Reduce::mean});
  const Tensor exact = lowbit::MatMul(weights, {}, {.transposed = true})(float_bag(users));
  double error = 0;
  double size = 0;
  for (int64_t i = 0; i < exact.size(); ++i) {
    error += std::abs(scores.data<float>()[i] - exact.data<float>()[i]);
    size += std::abs(exact.data<float>()[i]);
  }
  std::printf("In 4 bits, the scores are within %.0f%% of those in f32.\n", 100 * error / size);
  return error < 0.2 * size ? 0 : 1;
}
