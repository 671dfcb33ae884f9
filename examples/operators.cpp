// An int8 block of a CNN from operators alone: a grouped convolution, a depthwise one, global
// average pooling and a classifier. The last part runs a layer with no allocation.
#include <cstdio>
#include <memory>
#include <random>
#include <vector>

#include "lowbit/lowbit.hpp"

namespace {

using lowbit::DType;
using lowbit::Tensor;

Tensor random_floats(const lowbit::Shape& shape, float spread) {
  static std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-spread, spread);
  Tensor tensor = Tensor::empty(DType::f32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.data<float>()[i] = uniform(random);
  return tensor;
}

Tensor random_weights(const lowbit::Shape& shape) {
  return lowbit::quantize(random_floats(shape, 0.25F), DType::s8,
                          lowbit::QuantParams::per_tensor(0.002, 0));
}

void run() {
  const lowbit::Encoding image = {DType::u8, 0.008F, 128};
  const lowbit::Encoding features = {DType::u8, 0.01F, 0};
  const lowbit::Convolution grouped(
      random_weights({128, 3, 3, 4}), random_floats({128}, 0.1F),
      {.groups = 32, .padding = {1, 1, 1, 1}, .input = image, .output = features, .min = 0});
  const lowbit::Convolution depthwise(
      random_weights({128, 3, 3, 1}), std::nullopt,
      {.groups = 128, .strides = {2, 2}, .input = features, .output = features, .min = 0});
  const lowbit::Reduction pool(lowbit::Reduce::mean, {.axes = {1, 2}, .input = features});
  const lowbit::MatMul classify(random_weights({128, 10}), std::nullopt, {.input = features});

  lowbit::ThreadPool threads(2);
  const Tensor x = lowbit::quantize(random_floats({1, 56, 56, 128}, 1), image.type,
                                    lowbit::QuantParams::per_tensor(image.scale, image.zero_point));
  const Tensor scores = classify(pool(depthwise(grouped(x, threads), threads)));
  for (int i = 0; i < 10; ++i) std::printf("class %d: %.4f\n", i, scores.data<float>()[i]);

  const lowbit::Plan plan = grouped.reshape(x.shape());
  const Tensor y = Tensor::empty(plan.output_type(), plan.output_shape());
  const size_t size = plan.workspace_size(threads);
  std::vector<std::byte> memory(size + plan.workspace_alignment());
  void* workspace = memory.data();
  size_t room = memory.size();
  std::align(plan.workspace_alignment(), size, workspace, room);
  plan.run(x, y, {static_cast<std::byte*>(workspace), size}, threads);
  std::printf("%s took %zu bytes of workspace\n", plan.kernel().c_str(), size);
}

}  // namespace

int main() {
  try {
    run();
  } catch (const lowbit::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
