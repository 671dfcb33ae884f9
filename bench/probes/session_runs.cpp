// Timing `Session::run` as a C++ program calls it.
#include <algorithm>
#include <chrono>

#include "lowbit/graph_builder.h"
#include "lowbit/matmul.h"
#include "lowbit/session.h"

namespace {

template <typename Call>
double mean_seconds(size_t runs, const Call& call) {
  call();
  const auto start = std::chrono::steady_clock::now();
  for (size_t run = 0; run < runs; ++run) call();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return elapsed.count() / static_cast<double>(runs);
}

}  // namespace

/// The mean of `runs` runs, each of which returns a new output. "x" and the output are [1, size].
extern "C" [[gnu::visibility("default")]] double seconds_a_run(const std::byte* model,
                                                               size_t model_size, int threads,
                                                               const float* x, float* y,
                                                               size_t size, size_t runs) {
  const lowbit::Session session(std::span(model, model_size), {.threads = threads});
  const lowbit::Tensor input =
      lowbit::Tensor::empty(lowbit::DType::f32, {1, static_cast<int64_t>(size)});
  std::copy_n(x, size, input.data<float>());
  lowbit::Tensor output;
  const double seconds = mean_seconds(runs, [&] { output = session.run({{"x", input}})[0]; });
  std::copy_n(output.data<float>(), size, y);
  return seconds;
}

/// The mean seconds of `runs` calls of each of three ways to multiply the row `x` by a square
/// matrix: an operator's plan, `run_into` of a graph of that one operator, and its `run`. `y` gets
/// the three results.
extern "C" [[gnu::visibility("default")]] void seconds_a_product(float* weights, int threads,
                                                                 float* x, float* y, size_t size,
                                                                 size_t runs, double* seconds) {
  using lowbit::DType;
  using lowbit::Tensor;
  const auto width = static_cast<int64_t>(size);
  const Tensor matrix = Tensor::wrap(weights, DType::f32, {width, width});
  const Tensor input = Tensor::wrap(x, DType::f32, {1, width});
  const Tensor direct = Tensor::wrap(y, DType::f32, {1, width});
  const Tensor buffer = Tensor::wrap(y + size, DType::f32, {1, width});

  const lowbit::Plan plan = lowbit::MatMul(matrix, {}).reshape(input.shape());
  const Tensor workspace = Tensor::empty(DType::u8, {static_cast<int64_t>(plan.workspace_size())});
  const std::span scratch(static_cast<std::byte*>(workspace.raw_data()), workspace.byte_size());
  lowbit::GraphBuilder g;
  g.output("y", g.matmul(g.input("x", DType::f32, {"rows", width}), g.constant(matrix)));
  const lowbit::Session session = g.build({.threads = threads});

  Tensor output;
  seconds[0] = mean_seconds(runs, [&] { plan.run(input, direct, scratch); });
  seconds[1] = mean_seconds(runs, [&] { session.run_into({&input}, {&buffer}); });
  seconds[2] = mean_seconds(runs, [&] { output = session.run({{"x", input}})[0]; });
  std::copy_n(output.data<float>(), size, y + 2 * size);
}
