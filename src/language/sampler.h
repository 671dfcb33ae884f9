// Choosing a token from logits, with the same result on every machine.
#pragma once

#include <vector>

#include "lowbit/sampling.h"

namespace lowbit::language {

/// Keeps its memory from one token to the next.
class Sampler {
 public:
  /// Throws if an option is out of range.
  explicit Sampler(const Sampling& options);

  Token choose(std::span<const float> logits, std::span<const Token> history);
  /// The probability of a token before any option applies.
  float probability(std::span<const float> logits, Token token);

 private:
  std::span<const float> penalized(std::span<const float> logits, std::span<const Token> history);
  /// Lists the tokens whose values are above `bar`.
  void list_above(std::span<const float> values, float bar);
  void keep_top_k(std::span<const float> logits);
  void keep_nucleus();
  Token draw(size_t position) const;

  Sampling options_;
  std::vector<float> penalized_;
  std::vector<float> weights_;
  std::vector<uint32_t> candidates_;
};

}  // namespace lowbit::language
