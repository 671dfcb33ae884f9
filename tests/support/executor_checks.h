// What every executor must do, and waiting for other threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#include "base/parallel.h"

namespace lowbit::test {

/// Waits for the condition. Gives up after so long that only a fault can be the cause.
inline bool comes_true(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

/// Whether each index runs once, on a valid thread number that no overlapping task has.
inline bool runs_properly(Executor& executor, size_t count) {
  std::vector<std::atomic<int>> calls(count);
  std::vector<std::atomic<bool>> in_use(static_cast<size_t>(executor.threads()));
  std::atomic<bool> proper = true;
  parallel_for(executor, count, [&](size_t index, int thread) {
    const auto slot = static_cast<size_t>(thread);
    if (slot >= in_use.size() || in_use[slot].exchange(true)) {
      proper = false;
      return;
    }
    ++calls[index];
    if (index % 64 == 1) std::this_thread::yield();
    in_use[slot] = false;
  });
  return proper && std::all_of(calls.begin(), calls.end(), [](const auto& n) { return n == 1; });
}

/// Whether as many tasks as the executor has threads can all wait for each other.
inline bool all_threads_meet(Executor& executor) {
  std::atomic<int> arrived = 0;
  std::atomic<bool> met = true;
  parallel_for(executor, static_cast<size_t>(executor.threads()), [&](size_t, int) {
    ++arrived;
    if (!comes_true([&] { return arrived == executor.threads(); })) met = false;
  });
  return met;
}

}  // namespace lowbit::test
