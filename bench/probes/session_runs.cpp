// Timing `Session::run` as a C++ program calls it.
#include <algorithm>
#include <chrono>

#include "lowbit/session.h"

/// The mean of `runs` runs, each of which returns a new output. "x" and the output are [1, size].
extern "C" [[gnu::visibility("default")]] double seconds_a_run(const std::byte* model,
                                                               size_t model_size, int threads,
                                                               const float* x, float* y,
                                                               size_t size, size_t runs) {
  const lowbit::Session session(std::span(model, model_size), {.threads = threads});
  const lowbit::Tensor input =
      lowbit::Tensor::empty(lowbit::DType::f32, {1, static_cast<int64_t>(size)});
  std::copy_n(x, size, input.data<float>());
  lowbit::Tensor output = session.run({{"x", input}})[0];

  const auto start = std::chrono::steady_clock::now();
  for (size_t run = 0; run < runs; ++run) output = session.run({{"x", input}})[0];
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  std::copy_n(output.data<float>(), size, y);
  return elapsed.count() / static_cast<double>(runs);
}
