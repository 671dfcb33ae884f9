#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "lowbit/export.h"

namespace lowbit {

using Token = int32_t;

/// How a token is chosen from logits. The options apply in this order, and each default does
/// nothing. So by default the likeliest token is chosen, and the first of equal ones.
struct Sampling {
  /// Divides the positive logits of tokens that have occurred, and multiplies their negative ones.
  double repetition_penalty = 1;
  size_t repetition_window = 0;  ///< How many of the latest tokens count for that; 0 means all.
  double temperature = 0;        ///< 0 draws nothing.
  size_t top_k = 0;              ///< Keeps this many of the likeliest tokens.
  double top_p = 1;              ///< Keeps the fewest of them that have this share together.
  double min_p = 0;  ///< Keeps those with at least this part of the highest probability.
  uint64_t seed = 0;
};

/// The token to follow `history`. The random number depends only on the seed and the history's
/// length, so the choice is the same on every machine.
LOWBIT_API Token sample(std::span<const float> logits, std::span<const Token> history,
                        const Sampling& sampling = {});

}  // namespace lowbit
