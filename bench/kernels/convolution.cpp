// Convolutions and products of the shapes that common CNNs spend their time in.
#include "ops/conv/convolution.h"

#include <random>

#include "backends.h"
#include "steps.h"
#include "tensor/dtype.h"

namespace lowbit::bench {
namespace {

struct LayerShape {
  int64_t size;
  int64_t inputs;
  int64_t outputs;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t groups = 1;
  bool has_residual = false;
};

void convolve(benchmark::State& state, const kernels::Table& table, const LayerShape& layer,
              DType type) {
  const Encoding activations = {type, 0.02F, 0};
  ops::ConvolutionSpec spec;
  spec.window.strides = Shape(2, layer.stride);
  spec.window.padding = Shape(4, layer.kernel / 2);
  spec.groups = layer.groups;
  spec.product = {.input = activations, .output = activations, .weight_scales = {0.001F}};
  spec.image_size = Shape(2, layer.size / layer.stride);
  if (layer.has_residual) spec.product.residual = {activations, activations};
  std::mt19937 random(1);
  const Tensor weights =
      random_tensor(random, is_float(type) ? type : DType::s8,
                    {layer.outputs, layer.kernel, layer.kernel, layer.inputs / layer.groups});
  const auto prepared = ops::prepare_convolution(weights, spec, table);

  const int64_t size = (layer.size - 1) / layer.stride + 1;
  const std::vector<Shape> shapes = {{1, layer.size, layer.size, layer.inputs},
                                     {1, size, size, layer.outputs}};
  const ops::Step step = prepared->reshape(shapes);
  // Activations after a ReLU are mostly small.
  const Tensor input = random_tensor(random, type, shapes[0], 128);
  const Tensor output = random_tensor(random, type, shapes[1], 128);
  const AlignedBuffer workspace(step.workspace.size(1));
  const std::vector<const void*> inputs = {input.raw_data(), output.raw_data()};
  const std::vector<void*> outputs = {output.raw_data()};
  for ([[maybe_unused]] auto _ : state)
    step.run({inputs, outputs, workspace.data()}, calling_thread());
  report_operations(state, step.operations);
  state.SetLabel(step.kernel);
}

bool add_layers(const std::string& family, const std::vector<LayerShape>& layers) {
  for (const DType type : {DType::u8, DType::f32}) {
    for (const LayerShape& layer : layers) {
      add_case(text(family, "/", type, "/", layer.size, "px_", layer.inputs, "to", layer.outputs,
                    "_k", layer.kernel, "s", layer.stride, layer.has_residual ? "_add" : ""),
               [=](benchmark::State& state, const kernels::Table& table) {
                 convolve(state, table, layer, type);
               });
    }
  }
  return true;
}

const bool kDense = add_layers("dense", {{224, 3, 64, 7, 2},
                                         {56, 64, 64, 3},
                                         {28, 128, 128, 3},
                                         {14, 256, 256, 3},
                                         {7, 512, 512, 3},
                                         {56, 256, 64},
                                         {56, 64, 256, 1, 1, 1, true},
                                         {28, 128, 512, 1, 1, 1, true},
                                         {14, 1024, 256},
                                         {7, 512, 2048, 1, 1, 1, true},
                                         {32, 1024, 1024},
                                         {1, 4096, 4096}});

const bool kGrouped = add_layers("grouped", {{56, 64, 64, 3, 1, 32},
                                             {56, 128, 128, 3, 1, 32},
                                             {56, 256, 256, 3, 1, 32},
                                             {56, 512, 512, 3, 1, 32},
                                             {56, 256, 256, 3, 2, 32}});

const bool kDepthwise = add_layers("depthwise", {{112, 32, 32, 3, 1, 32},
                                                 {56, 144, 144, 3, 1, 144},
                                                 {112, 96, 96, 3, 2, 96},
                                                 {28, 240, 240, 5, 1, 240},
                                                 {14, 576, 576, 3, 1, 576},
                                                 {7, 960, 960, 3, 1, 960},
                                                 {14, 384, 384, 7, 1, 384}});

}  // namespace
}  // namespace lowbit::bench
