// Guessing the next tokens, so that one step can check several. Reading the weights takes most of a
// step, so a further row costs little, but not nothing: a guess is made only if it is likely
// enough.
#pragma once

#include <memory>
#include <vector>

#include "language/engine.h"

namespace lowbit::language {

class Guesser {
 public:
  Guesser() = default;
  Guesser(const Guesser&) = delete;
  Guesser& operator=(const Guesser&) = delete;
  virtual ~Guesser() = default;

  /// At most `most` tokens that may follow the text.
  virtual std::vector<Token> guess(std::span<const Token> text, size_t most,
                                   const RunOptions& options) = 0;
};

/// Finds the end of the text earlier in it, and guesses what followed there.
std::unique_ptr<Guesser> look_up_guesser();

/// Samples from a smaller model with the same random numbers, so that it chooses the same tokens
/// more often. `draft` must outlive the guesser.
std::unique_ptr<Guesser> draft_guesser(Sequence& draft, const Sampling& sampling);

}  // namespace lowbit::language
