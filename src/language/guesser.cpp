#include "language/guesser.h"

#include <algorithm>
#include <array>

#include "language/sampler.h"

namespace lowbit::language {
namespace {

class LookUpGuesser final : public Guesser {
 public:
  std::vector<Token> guess(std::span<const Token> text, size_t most,
                           const RunOptions& /*options*/) override {
    learn(text);
    match_ = longest_match(text);
    std::vector<Token> guesses;
    double chance = 1;
    for (size_t i = 0; match_.length > 0 && i < most; ++i) {
      const Record& record = records_[std::min(match_.length + i, kLongest) - 1];
      chance *= record.hits / record.trials;
      if (chance < kLeastChance) break;
      // A match that overlaps the end repeats itself.
      const size_t source = match_.next + i;
      guesses.push_back(source < text.size() ? text[source] : guesses[source - text.size()]);
    }
    return guesses;
  }

 private:
  static constexpr size_t kLongest = 8;
  // About what a further row costs, as a share of a step.
  static constexpr double kLeastChance = 0.3;

  struct Match {
    size_t length = 0;
    size_t next = 0;  // Where the token after it is.
    size_t text_size = 0;
  };
  struct Record {
    double hits;
    double trials;
  };

  // The latest of the longest.
  static Match longest_match(std::span<const Token> text) {
    Match best = {.text_size = text.size()};
    for (size_t next = text.size() - 1; next > 0 && best.length < kLongest; --next) {
      size_t length = 0;
      while (length < std::min(next, kLongest) &&
             text[next - 1 - length] == text[text.size() - 1 - length]) {
        ++length;
      }
      if (length > best.length) best = {length, next, text.size()};
    }
    return best;
  }

  // The text shows whether the last match was right, even if no guess was made from it.
  void learn(std::span<const Token> text) {
    constexpr double kMemory = 0.95;
    for (size_t i = 0; match_.length > 0 && match_.text_size + i < text.size(); ++i) {
      const bool is_hit = text[match_.next + i] == text[match_.text_size + i];
      Record& record = records_[std::min(match_.length + i, kLongest) - 1];
      record = {record.hits * kMemory + (is_hit ? 1 : 0), record.trials * kMemory + 1};
      if (!is_hit) break;
    }
  }

  Match match_;
  // How often a match of each length was followed by the same token, starting from what is usual.
  std::array<Record, kLongest> records_ = {
      {{0.5, 5}, {1.4, 5}, {2.2, 5}, {2.8, 5}, {3.2, 5}, {3.5, 5}, {3.7, 5}, {4.2, 5}}};
};

class DraftGuesser final : public Guesser {
 public:
  DraftGuesser(Sequence& draft, const Sampling& sampling) : draft_(draft), sampler_(sampling) {}

  std::vector<Token> guess(std::span<const Token> text, size_t most,
                           const RunOptions& options) override {
    Engine& engine = *draft_.engine;
    const auto is_unknown = [&](Token token) {
      return static_cast<size_t>(token) >= engine.vocabulary_size();
    };
    if (text.size() + most > engine.context_length() || std::ranges::any_of(text, is_unknown)) {
      return {};
    }
    const auto shared = std::ranges::mismatch(draft_.tokens, text.first(text.size() - 1)).in1;
    draft_.rewind(static_cast<size_t>(shared - draft_.tokens.begin()));
    std::vector<Token> guesses;
    for (double chance = 1; guesses.size() < most && chance >= kLeastChance;) {
      const Request request = {
          &draft_,
          guesses.empty() ? text.subspan(draft_.tokens.size()) : std::span(guesses).last(1), 1};
      const Tensor row = engine.feed(request, options);
      const std::span<const float> logits(row.data<float>(), engine.vocabulary_size());
      guesses.push_back(sampler_.choose(logits, draft_.tokens));
      chance *= sampler_.probability(logits, guesses.back());
    }
    return guesses;
  }

 private:
  // A further guess also costs a step of the draft model.
  static constexpr double kLeastChance = 0.4;

  Sequence& draft_;
  Sampler sampler_;
};

}  // namespace

std::unique_ptr<Guesser> look_up_guesser() { return std::make_unique<LookUpGuesser>(); }

std::unique_ptr<Guesser> draft_guesser(Sequence& draft, const Sampling& sampling) {
  return std::make_unique<DraftGuesser>(draft, sampling);
}

}  // namespace lowbit::language
