// A token's weight is `exp((logit - highest) / temperature)`. Each option shortens a list of
// candidates, and vector kernels do all that touches the whole vocabulary.
#include "language/sampler.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "kernels/dispatch.h"
#include "kernels/normalization/normalization.h"
#include "kernels/reduction/reduction.h"
#include "kernels/unary/unary.h"

namespace lowbit::language {
namespace {

// A million tokens below this weight have less than 2^-20 of the probability together.
constexpr float kLeastWeight = 0x1p-40F;

// From 0 up to 1. SplitMix64 is a function of a counter; the seed is mixed first, so that
// neighbouring seeds do not share their numbers.
double uniform(uint64_t seed, uint64_t position) {
  const auto mixed = [](uint64_t state, uint64_t count) {
    uint64_t bits = state + (count + 1) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  };
  return static_cast<double>(mixed(mixed(seed, 0), position) >> 11) * 0x1p-53;
}

Token likeliest(std::span<const float> logits) {
  int32_t place = 0;
  kernels::active().reduction.find_extremes({.input = logits.data(),
                                             .length = logits.size(),
                                             .stride = 1,
                                             .lines = 1,
                                             .seeks_greatest = true,
                                             .places = &place});
  const float highest = logits[static_cast<size_t>(place)];
  require(std::isfinite(highest), "no token can be chosen, since the logit of token ", place,
          " is ", highest);
  return place;
}

// The greater value first, and of equal ones the lesser token.
auto descending(std::span<const float> values) {
  return [values](uint32_t a, uint32_t b) {
    return values[a] != values[b] ? values[a] > values[b] : a < b;
  };
}

// Writes `exp((logit - highest) * factor)` for each logit.
void exponentials(std::span<const float> logits, float highest, float factor, float* weights) {
  const kernels::Table& table = kernels::active();
  table.normalization.write({logits.data(), weights, logits.size(), highest, factor});
  table.unary.exp(weights, weights, logits.size(), 0, 0);
}

}  // namespace

Sampler::Sampler(const Sampling& options) : options_(options) {
  require(options.temperature >= 0 && std::isfinite(options.temperature), "the temperature is ",
          options.temperature, ", but must be 0 or more");
  require(options.top_p > 0 && options.top_p <= 1, "top_p is ", options.top_p,
          ", but must be above 0 and at most 1");
  require(options.min_p >= 0 && options.min_p <= 1, "min_p is ", options.min_p,
          ", but must be from 0 to 1");
  require(options.repetition_penalty > 0 && std::isfinite(options.repetition_penalty),
          "the repetition penalty is ", options.repetition_penalty, ", but must be above 0");
}

std::span<const float> Sampler::penalized(std::span<const float> logits,
                                          std::span<const Token> history) {
  if (options_.repetition_penalty == 1) return logits;
  const auto penalty = static_cast<float>(options_.repetition_penalty);
  if (options_.repetition_window > 0) {
    history = history.last(std::min(history.size(), options_.repetition_window));
  }
  penalized_.assign(logits.begin(), logits.end());
  for (const Token token : history) {
    const auto at = static_cast<size_t>(token);
    require(at < logits.size(), "token ", token, " is out of range: there are ", logits.size(),
            " logits");
    penalized_[at] = logits[at] > 0 ? logits[at] / penalty : logits[at] * penalty;
  }
  return penalized_;
}

void Sampler::list_above(std::span<const float> values, float bar) {
  candidates_.resize(values.size());
  candidates_.resize(kernels::active().reduction.find_contenders(values.data(), values.size(), bar,
                                                                 true, candidates_.data()));
}

// At least k logits reach the least of the maxima of k parts, which rules out most of the others.
void Sampler::keep_top_k(std::span<const float> logits) {
  const size_t part = logits.size() / options_.top_k;
  float bar = FLT_MAX;
  for (size_t i = 0; i < options_.top_k; ++i) {
    int32_t place = 0;
    kernels::active().reduction.find_extremes({.input = logits.data() + i * part,
                                               .length = part,
                                               .stride = 1,
                                               .lines = 1,
                                               .seeks_greatest = true,
                                               .places = &place});
    bar = std::min(bar, logits[i * part + static_cast<size_t>(place)]);
  }
  list_above(logits, std::nextafter(bar, -INFINITY));
  const auto kept = static_cast<ptrdiff_t>(std::min(options_.top_k, candidates_.size()));
  std::ranges::partial_sort(candidates_, candidates_.begin() + kept, descending(logits));
  candidates_.erase(candidates_.begin() + kept, candidates_.end());
}

// Takes the candidates from a heap, since the nucleus is mostly a few of many.
void Sampler::keep_nucleus() {
  double total = 0;
  for (const uint32_t token : candidates_) total += weights_[token];
  // All the tokens below this have less than the share that is cut off.
  const double least = (1 - options_.top_p) * total / static_cast<double>(candidates_.size());
  std::erase_if(candidates_, [&](uint32_t token) { return weights_[token] < least; });
  const auto ascending = [before = descending(weights_)](uint32_t a, uint32_t b) {
    return before(b, a);
  };
  std::ranges::make_heap(candidates_, ascending);
  auto rest = candidates_.end();
  for (double sum = 0; sum < options_.top_p * total && rest != candidates_.begin();) {
    std::pop_heap(candidates_.begin(), rest--, ascending);
    sum += weights_[*rest];
  }
  candidates_.erase(candidates_.begin(), rest);
  std::ranges::reverse(candidates_);
}

Token Sampler::draw(size_t position) const {
  double total = 0;
  for (const uint32_t token : candidates_) total += weights_[token];
  const double point = uniform(options_.seed, position) * total;
  double sum = 0;
  for (const uint32_t token : candidates_) {
    sum += weights_[token];
    if (sum > point) return static_cast<Token>(token);
  }
  return static_cast<Token>(candidates_.back());
}

Token Sampler::choose(std::span<const float> logits, std::span<const Token> history) {
  require(!logits.empty() && logits.size() <= kernels::kLongestSearch, "there are ", logits.size(),
          " logits");
  logits = penalized(logits, history);
  const Token best = likeliest(logits);
  if (options_.temperature == 0) return best;
  weights_.resize(logits.size());
  exponentials(logits, logits[static_cast<size_t>(best)],
               static_cast<float>(std::clamp<double>(1 / options_.temperature, FLT_MIN, FLT_MAX)),
               weights_.data());
  if (options_.top_k > 0 && options_.top_k < logits.size()) {
    keep_top_k(logits);
  } else {
    list_above(weights_, kLeastWeight);
  }
  if (options_.top_p < 1) keep_nucleus();
  if (options_.min_p > 0) {
    std::erase_if(candidates_, [&](uint32_t token) { return weights_[token] < options_.min_p; });
  }
  return draw(history.size());
}

float Sampler::probability(std::span<const float> logits, Token token) {
  weights_.resize(logits.size());
  exponentials(logits, logits[static_cast<size_t>(likeliest(logits))], 1, weights_.data());
  const double total = kernels::active().normalization.sum(weights_.data(), weights_.size());
  return static_cast<float>(weights_[static_cast<size_t>(token)] / total);
}

}  // namespace lowbit::language
