// Language models: tokens in, and logits or sampled tokens out. docs/language-models.md has more.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lowbit/export.h"
#include "lowbit/sampling.h"
#include "lowbit/session.h"
#include "lowbit/weight_cache.h"

namespace lowbit {

namespace language {
class Engine;
class Generation;
struct Sequence;
}  // namespace language

struct LanguageModelOptions {
  /// These three are as in `SessionOptions`. The memory limit includes the contexts' caches.
  int threads = 0;
  size_t memory_limit = 0;
  std::shared_ptr<Executor> executor = {};
  /// The most tokens of a context; 0 means the model's own limit. Only those in use take memory.
  size_t context_length = 0;
  /// How keys and values are stored: f16, or s8 with a scale for each.
  DType cache_type = DType::f16;
  /// A folder for the packed weights and its size, as in `SessionOptions`.
  std::filesystem::path weight_cache = {};
  uint64_t weight_cache_limit = 0;
};

/// A GGUF file, or an ONNX export of a decoder. Copies share it, and so do its contexts, which keep
/// it alive. Many threads may use it at once.
class LOWBIT_API LanguageModel {
 public:
  explicit LanguageModel(const std::filesystem::path& path,
                         const LanguageModelOptions& options = {});

  size_t vocabulary_size() const noexcept;
  size_t context_length() const noexcept;
  size_t cache_bytes_per_token() const noexcept;
  int threads() const noexcept;
  const WeightCacheReport& weight_cache() const noexcept { return weight_cache_; }

  /// The nodes of a step of this many tokens, with their median times unless `runs` is 0.
  std::vector<NodeReport> profile(size_t tokens, int runs) const;

 private:
  friend class Context;
  friend class Generator;

  WeightCacheReport weight_cache_;
  std::shared_ptr<language::Engine> engine_;
};

/// Which positions get logits.
enum class Logits : bool { last, every };

/// A sequence of tokens with its key-value cache. One thread at a time may use it; another gets an
/// error. A position's logits depend only on the tokens up to it, and never on how they were fed.
class LOWBIT_API Context {
 public:
  explicit Context(const LanguageModel& model);
  Context(Context&&) noexcept = default;
  Context& operator=(Context&&) noexcept = default;

  /// Appends one token or more. Returns f32 logits, as [vocabulary] or [tokens, vocabulary]. If it
  /// throws, the context is as it was.
  Tensor feed(std::span<const Token> tokens, Logits which = Logits::last,
              const RunOptions& options = {});

  struct Feed {
    Context& context;
    std::span<const Token> tokens;
  };
  /// Feeds different contexts of one model together, so that the weights are read once for all.
  static std::vector<Tensor> feed_together(std::span<const Feed> feeds, Logits which = Logits::last,
                                           const RunOptions& options = {});

  /// It shares the cache until either writes to it, and so costs almost nothing.
  Context copy() const;
  /// Keeps the first `length` tokens.
  void rewind(size_t length);
  std::vector<Token> tokens() const;
  size_t size() const;

 private:
  friend class Generator;

  explicit Context(std::shared_ptr<language::Sequence> sequence) : sequence_(std::move(sequence)) {}

  std::shared_ptr<language::Sequence> sequence_;
};

struct GenerationOptions {
  Sampling sampling = {};
  size_t max_tokens = 0;                ///< 0 means until the context is full.
  std::vector<Token> stop_tokens = {};  ///< Each ends the text, and is not a part of it.
  /// Guess tokens ahead and check them in one step, which changes no token. Guesses come from the
  /// draft model if there is one, and otherwise from the text so far.
  bool speculates = true;
  std::optional<LanguageModel> draft = {};
};

/// Continues a context, which it keeps alive. Between calls the context holds the prompt, and all
/// the tokens that were returned but perhaps the last. It must not be changed meanwhile.
class LOWBIT_API Generator {
 public:
  enum class Ending : uint8_t { none, stop_token, max_tokens, context_full };

  /// The first call of `next` appends `prompt`, which has one token or more.
  Generator(Context& context, std::span<const Token> prompt, const GenerationOptions& options = {});
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  /// One token or more, or none once the text has ended. If it throws, it can be called again.
  std::vector<Token> next(const RunOptions& options = {});

  Ending ending() const noexcept;
  /// How many tokens were guessed ahead, and how many of those were right.
  size_t guessed() const noexcept;
  size_t accepted() const noexcept;

 private:
  std::unique_ptr<language::Generation> generation_;
};

}  // namespace lowbit
