// Loads a model twice through a cache of packed weights. The second load maps what the first wrote,
// and so would a load in any other process.
//
//   c++ -std=c++20 weight_cache.cpp $(pkg-config --cflags --libs lowbit)
//   ./a.out python/lowbit/demo_data/fashion.f32.onnx
#include <chrono>
#include <cstdio>
#include <lowbit/lowbit.hpp>

namespace {

using Outcome = lowbit::WeightCacheReport::Outcome;

lowbit::Session load(const char* model) {
  const auto start = std::chrono::steady_clock::now();
  lowbit::Session session(model, {.weight_cache = "packed-weights"});
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  const lowbit::WeightCacheReport& cache = session.weight_cache();
  if (cache.outcome == Outcome::unused) {
    std::printf("%.1f ms without the cache: %s\n", time.count(), cache.problem.c_str());
  } else {
    const char* verb = cache.outcome == Outcome::found ? "found" : "wrote";
    std::printf("%.1f ms, %s %s\n", time.count(), verb, cache.file.c_str());
  }
  return session;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return 2;
  }
  try {
    const lowbit::Session first = load(argv[1]);
    const lowbit::Session second = load(argv[1]);
    return second.weight_cache().outcome == Outcome::found ? 0 : 1;
  } catch (const lowbit::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
