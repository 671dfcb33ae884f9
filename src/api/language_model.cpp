#include "lowbit/language_model.h"

#include <algorithm>
#include <list>

#include "api/calls.h"
#include "api/weight_cache.h"
#include "base/page_recycler.h"
#include "import/formats.h"
#include "language/generation.h"
#include "ops/weight_buffer.h"
#include "passes/decoder/as_decoder.h"
#include "passes/passes.h"

namespace lowbit {
namespace {

using language::Sequence;

graph::Decoder decoder_of(const std::filesystem::path& path, size_t context_length,
                          Executor& executor) {
  std::optional<graph::Decoder> decoder = read_decoder(path, executor);
  if (!decoder) return passes::as_decoder(read_model(path, {}), context_length);
  if (context_length > 0) decoder->context_length = context_length;
  return *std::move(decoder);
}

std::shared_ptr<language::Engine> load_engine(const std::filesystem::path& path,
                                              const LanguageModelOptions& options,
                                              WeightCacheReport& report) {
  const std::shared_ptr<Executor> executor = api::running([&] {
    require(options.cache_type == DType::f16 || options.cache_type == DType::s8,
            "the cache's type is ", options.cache_type, ", but must be f16 or s8");
    return api::executor_for(options.threads, options.executor);
  });
  const auto load = [&] {
    PageRecycler pages;
    const ops::WeightStore weights;
    graph::Decoder decoder = decoder_of(path, options.context_length, *executor);
    passes::optimize(decoder.graph);
    return std::make_shared<language::Engine>(std::move(decoder), options.cache_type, executor);
  };
  const auto dependencies = [&] {
    // An exported decoder is tried at both ends of its context.
    const bool is_exported = format_of(path).decoder_from_file == nullptr;
    return api::dependencies_of(path, text("decoder ", is_exported ? options.context_length : 0));
  };
  cache::Loaded loaded = api::loading(path.string(), options.memory_limit, [&] {
    return cache::load(
        {options.weight_cache, options.weight_cache_limit, path, dependencies, *executor}, load);
  });
  report = std::move(loaded.report);
  return std::static_pointer_cast<language::Engine>(loaded.model);
}

// Marks a sequence as in use while it lives.
class Claim {
 public:
  explicit Claim(Sequence& sequence) : sequence_(sequence) {
    require(!sequence.is_in_use.exchange(true),
            "the context is already in use, by another thread or twice in one call");
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { sequence_.is_in_use = false; }

 private:
  Sequence& sequence_;
};

template <typename Body>
auto with_claim(Sequence& sequence, const Body& body) {
  return api::running([&] {
    const Claim claim(sequence);
    return body();
  });
}

}  // namespace

LanguageModel::LanguageModel(const std::filesystem::path& path, const LanguageModelOptions& options)
    : engine_(load_engine(path, options, weight_cache_)) {}

size_t LanguageModel::vocabulary_size() const noexcept { return engine_->vocabulary_size(); }
size_t LanguageModel::context_length() const noexcept { return engine_->context_length(); }
int LanguageModel::threads() const noexcept { return engine_->executor().threads(); }

size_t LanguageModel::cache_bytes_per_token() const noexcept {
  return engine_->cache_layout().page_bytes() / kernels::kPageTokens;
}

std::vector<NodeReport> LanguageModel::profile(size_t tokens, int runs) const {
  return api::running([&] {
    Sequence sequence(engine_);
    return engine_->profile(sequence, tokens, runs);
  });
}

Context::Context(const LanguageModel& model)
    : sequence_(api::running([&] { return std::make_shared<Sequence>(model.engine_); })) {}

Tensor Context::feed(std::span<const Token> tokens, Logits which, const RunOptions& options) {
  const Feed feed = {*this, tokens};
  return std::move(feed_together({&feed, 1}, which, options)[0]);
}

std::vector<Tensor> Context::feed_together(std::span<const Feed> feeds, Logits which,
                                           const RunOptions& options) {
  if (feeds.empty()) return {};
  return api::running([&] {
    language::Engine& engine = *feeds[0].context.sequence_->engine;
    std::list<Claim> claims;
    std::vector<language::Request> requests;
    for (const auto& [context, tokens] : feeds) {
      Sequence& sequence = *context.sequence_;
      require(sequence.engine.get() == &engine, "the contexts belong to different models");
      claims.emplace_back(sequence);
      requests.push_back({&sequence, tokens, which == Logits::every ? tokens.size() : 1});
    }
    // The views are made first, so that nothing can fail once the contexts have changed.
    const Tensor logits = engine.logits_for(requests);
    std::vector<Tensor> results;
    int64_t row = 0;
    for (const language::Request& request : requests) {
      const int64_t end = row + static_cast<int64_t>(request.wanted);
      results.push_back(which == Logits::every ? logits.slice(0, row, end) : logits[row]);
      row = end;
    }
    engine.feed(requests, logits, options);
    return results;
  });
}

Context Context::copy() const {
  return with_claim(*sequence_, [&] { return Context(sequence_->copy()); });
}

void Context::rewind(size_t length) {
  with_claim(*sequence_, [&] {
    require(length <= sequence_->tokens.size(), "cannot keep ", length,
            " tokens of a context that has ", sequence_->tokens.size());
    sequence_->rewind(length);
  });
}

std::vector<Token> Context::tokens() const {
  return with_claim(*sequence_, [&] { return sequence_->tokens; });
}

size_t Context::size() const {
  return with_claim(*sequence_, [&] { return sequence_->tokens.size(); });
}

Generator::Generator(Context& context, std::span<const Token> prompt,
                     const GenerationOptions& options)
    : generation_(with_claim(*context.sequence_, [&] {
        return std::make_unique<language::Generation>(
            context.sequence_, prompt, options, options.draft ? options.draft->engine_ : nullptr);
      })) {}

Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

std::vector<Token> Generator::next(const RunOptions& options) {
  return with_claim(generation_->sequence(), [&] { return generation_->next(options); });
}

Generator::Ending Generator::ending() const noexcept { return generation_->ending; }
size_t Generator::guessed() const noexcept { return generation_->guessed; }
size_t Generator::accepted() const noexcept { return generation_->accepted; }

Token sample(std::span<const float> logits, std::span<const Token> history,
             const Sampling& sampling) {
  return api::running([&] { return language::Sampler(sampling).choose(logits, history); });
}

}  // namespace lowbit
