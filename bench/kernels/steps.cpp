#include "steps.h"

#include <algorithm>

#include "tensor/dtype.h"

namespace lowbit::bench {

Tensor random_tensor(std::mt19937& random, DType type, const Shape& shape, unsigned byte_limit) {
  const Tensor tensor = Tensor::empty(type, shape);
  const auto real = [&] { return std::uniform_real_distribution<float>(-1, 1)(random); };
  if (type == DType::f32) {
    std::generate_n(tensor.data<float>(), tensor.size(), real);
  } else if (type == DType::f16) {
    std::generate_n(tensor.data<Half>(), tensor.size(), [&] { return to_half(real()); });
  } else {
    std::generate_n(static_cast<uint8_t*>(tensor.raw_data()), tensor.byte_size(),
                    [&] { return static_cast<uint8_t>(random() % byte_limit); });
  }
  return tensor;
}

void add_step_case(const std::string& name, DType type, const std::vector<Shape>& shapes,
                   const Prepare& prepare) {
  add_case(text(name, "/", type), [=](benchmark::State& state, const kernels::Table& table) {
    const std::unique_ptr<ops::Prepared> prepared = prepare(table);
    const ops::Step step = prepared->reshape(shapes);
    std::mt19937 random(1);
    std::vector<Tensor> inputs;
    std::vector<const void*> input_data;
    input_data.reserve(shapes.size());
    for (const Shape& shape : shapes) {
      input_data.push_back(inputs.emplace_back(random_tensor(random, type, shape)).raw_data());
    }
    const Tensor output = Tensor::empty(type, step.output_shape);
    void* const output_data = output.raw_data();
    const AlignedBuffer workspace(step.workspace.size(1));
    for ([[maybe_unused]] auto iteration : state) {
      step.run({input_data, {&output_data, 1}, workspace.data()}, calling_thread());
    }
    report_operations(state, step.operations);
  });
}

}  // namespace lowbit::bench
