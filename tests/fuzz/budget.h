// What keeps one input quick: a valid model may ask for any amount of work.
#pragma once

#include "lowbit/session.h"

namespace lowbit::fuzz {

constexpr size_t kMemoryLimit = size_t{4} << 20;
constexpr double kMostOperations = 2e7;

/// Cancels a call after so many nodes and iterations.
inline RunOptions few_steps() {
  return {.is_cancelled = [left = 1000]() mutable { return --left < 0; }};
}

}  // namespace lowbit::fuzz
