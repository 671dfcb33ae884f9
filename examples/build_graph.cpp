// Builds a small quantized network with no model file, and runs it into a buffer of its own.
#include <cmath>
#include <cstdio>
#include <lowbit/lowbit.hpp>

using lowbit::DType;
using lowbit::Tensor;
using lowbit::Value;

namespace {

// Stands in for trained weights and for a photograph.
Tensor waves(const lowbit::Shape& shape) {
  Tensor tensor = Tensor::empty(DType::f32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.data<float>()[i] = std::sin(0.7F * i);
  return tensor;
}

}  // namespace

int main() {
  const auto symmetric = lowbit::QuantParams::per_tensor(1.0 / 127, 0);
  const Tensor filters = lowbit::quantize(waves({16, 3, 3, 3}), DType::s8, symmetric);

  lowbit::GraphBuilder g;
  Value x = g.input("image", DType::f32, {"batch", 32, 32, 3});
  x = g.quantize(x, {DType::u8, 1.0F / 127, 128});
  x = g.convolution(x, g.constant(filters),
                    {.window = {.same_padding = true},
                     .result = {.min = 0, .encoding = lowbit::Encoding{DType::u8, 0.05F, 0}}});
  x = g.max_pool(x, {2, 2}, {.window = {.strides = {2, 2}}});
  x = g.reduce(lowbit::Reduce::mean, x, {.axes = {1, 2}});
  g.output("scores", g.softmax(g.matmul(x, g.constant(waves({16, 10})))));
  const lowbit::Session session = g.build();

  for (const lowbit::NodeReport& node : session.describe()) {
    std::printf("%-18s %-5s %s\n", node.op.c_str(), node.precision.c_str(), node.kernel.c_str());
  }

  const Tensor image = waves({1, 32, 32, 3});
  const Tensor scores = Tensor::empty(DType::f32, {1, 10});
  session.run_into({&image}, {&scores});
  float total = 0;
  for (int i = 0; i < 10; ++i) total += scores.data<float>()[i];
  std::printf("The scores add up to %.3f.\n", total);
  return std::abs(total - 1) < 1e-5F ? 0 : 1;
}
