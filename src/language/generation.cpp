#include "language/generation.h"

#include <algorithm>

namespace lowbit::language {
namespace {

constexpr size_t kMostGuesses = 7;

}  // namespace

Generation::Generation(std::shared_ptr<Sequence> sequence, std::span<const Token> prompt,
                       const GenerationOptions& options, std::shared_ptr<Engine> draft)
    : sequence_(std::move(sequence)),
      text_(sequence_->tokens),
      fed_(text_.size()),
      prompt_end_(fed_ + prompt.size()),
      max_tokens_(options.max_tokens > 0 ? options.max_tokens : SIZE_MAX),
      stop_tokens_(options.stop_tokens),
      sampler_(options.sampling) {
  sequence_->engine->check(*sequence_, prompt);
  text_.insert(text_.end(), prompt.begin(), prompt.end());
  if (!options.speculates) return;
  if (!draft) {
    guesser_ = look_up_guesser();
    return;
  }
  if (!sequence_->draft || sequence_->draft->engine != draft) {
    sequence_->draft = std::make_shared<Sequence>(std::move(draft));
  }
  draft_ = sequence_->draft;
  guesser_ = draft_guesser(*draft_, options.sampling);
}

bool Generation::is_stop(Token token) const {
  return std::ranges::find(stop_tokens_, token) != stop_tokens_.end();
}

// The first token is not kept waiting for guesses.
std::vector<Token> Generation::guess(const RunOptions& options) {
  if (!guesser_ || text_.size() == prompt_end_) return {};
  const Engine& engine = *sequence_->engine;
  const size_t most = std::min({kMostGuesses, max_tokens_ - (text_.size() - prompt_end_) - 1,
                                engine.context_length() - text_.size()});
  std::vector<Token> guesses = guesser_->guess(text_, most, options);
  const auto is_useless = [&](Token token) {
    return static_cast<size_t>(token) >= engine.vocabulary_size() || is_stop(token);
  };
  guesses.erase(std::ranges::find_if(guesses, is_useless), guesses.end());
  return guesses;
}

std::vector<Token> Generation::accept(const Tensor& logits, std::span<const Token> guesses) {
  const size_t vocabulary = sequence_->engine->vocabulary_size();
  std::vector<Token> chosen;
  for (size_t row = 0; row <= guesses.size(); ++row) {
    chosen.push_back(sampler_.choose({logits.data<float>() + row * vocabulary, vocabulary},
                                     std::span(sequence_->tokens).first(text_.size() + row)));
    if (row == guesses.size() || chosen.back() != guesses[row]) break;
  }
  return chosen;
}

std::vector<Token> Generation::next(const RunOptions& options) {
  if (ending != Generator::Ending::none) return {};
  require(std::ranges::equal(sequence_->tokens, std::span(text_).first(fed_)),
          "the context was changed while it was generating");
  const std::vector<Token> guesses = guess(options);
  std::vector<Token> tokens(text_.begin() + static_cast<ptrdiff_t>(fed_), text_.end());
  tokens.insert(tokens.end(), guesses.begin(), guesses.end());
  const Request request = {sequence_.get(), tokens, guesses.size() + 1};
  std::vector<Token> chosen;
  try {
    chosen = accept(sequence_->engine->feed(request, options), guesses);
    text_.insert(text_.end(), chosen.begin(), chosen.end());
  } catch (...) {
    sequence_->rewind(fed_);
    throw;
  }
  fed_ = text_.size() - 1;
  sequence_->rewind(fed_);
  guessed += guesses.size();
  accepted += chosen.size() - 1;
  if (is_stop(chosen.back())) {
    chosen.pop_back();
    ending = Generator::Ending::stop_token;
  } else if (text_.size() - prompt_end_ == max_tokens_) {
    ending = Generator::Ending::max_tokens;
  } else if (fed_ == sequence_->engine->context_length()) {
    ending = Generator::Ending::context_full;
  }
  return chosen;
}

}  // namespace lowbit::language
