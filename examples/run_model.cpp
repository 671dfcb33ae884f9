// Classifies a drawing with the demo's Fashion-MNIST model.
//
//   c++ -std=c++20 run_model.cpp $(pkg-config --cflags --libs lowbit)
//   ./a.out python/lowbit/demo_data/fashion.f32.onnx
#include <cstdio>
#include <lowbit/lowbit.hpp>

namespace {

lowbit::Tensor draw_trousers() {
  lowbit::Tensor image = lowbit::Tensor::empty(lowbit::DType::f32, {1, 1, 28, 28});
  for (int y = 0; y < 28; ++y) {
    for (int x = 0; x < 28; ++x) {
      const bool between_legs = y >= 8 && x >= 13 && x < 15;
      image.data<float>()[y * 28 + x] = x >= 9 && x < 19 && !between_legs ? 0.75F : 0.0F;
    }
  }
  return image;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return 2;
  }
  try {
    const lowbit::Session session(argv[1], {.threads = 1});
    const lowbit::Tensor scores = session.run({{"image", draw_trousers()}})[0];
    for (int i = 0; i < scores.size(); ++i) {
      std::printf("class %d: %.4f\n", i, scores.data<float>()[i]);
    }
  } catch (const lowbit::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
