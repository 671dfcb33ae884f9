// Generating a text. Each step feeds the latest token with some guesses of those after it. A guess
// is kept only if the sampler chooses it from the logits before it, so guessing changes no token.
#pragma once

#include "language/guesser.h"
#include "language/sampler.h"
#include "lowbit/language_model.h"

namespace lowbit::language {

class Generation {
 public:
  /// `draft` is that of the options, or null.
  Generation(std::shared_ptr<Sequence> sequence, std::span<const Token> prompt,
             const GenerationOptions& options, std::shared_ptr<Engine> draft);

  Sequence& sequence() const { return *sequence_; }
  std::vector<Token> next(const RunOptions& options);

  Generator::Ending ending = Generator::Ending::none;
  size_t guessed = 0;
  size_t accepted = 0;

 private:
  std::vector<Token> guess(const RunOptions& options);
  /// Chooses tokens from the rows of logits, for as long as they are the guesses.
  std::vector<Token> accept(const Tensor& logits, std::span<const Token> guesses);
  bool is_stop(Token token) const;

  std::shared_ptr<Sequence> sequence_;
  std::vector<Token> text_;  // The sequence's tokens, and then those that it has still to be fed.
  size_t fed_;
  size_t prompt_end_;
  size_t max_tokens_;
  std::vector<Token> stop_tokens_;
  Sampler sampler_;
  std::shared_ptr<Sequence> draft_;
  std::unique_ptr<Guesser> guesser_;
};

}  // namespace lowbit::language
