// A decoder that is ready to run, and the sequences that it works on.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "base/memory_account.h"
#include "graph/decoder.h"
#include "lowbit/sampling.h"
#include "ops/attention/cache.h"
#include "runtime/execution_pool.h"

namespace lowbit::language {

struct Sequence;

/// Tokens to append to a sequence.
struct Request {
  Sequence* sequence;
  std::span<const Token> tokens;
  size_t wanted;  ///< How many of the last of them get logits; at least 1.
};

/// Any threads may call it at once, each with sequences of its own.
class Engine {
 public:
  /// The graph is optimised. Caches and runs are charged to this thread's account.
  Engine(graph::Decoder decoder, DType cache_type, std::shared_ptr<Executor> executor);

  size_t vocabulary_size() const { return vocabulary_size_; }
  size_t context_length() const { return context_length_; }
  const ops::CacheLayout& cache_layout() const { return cache_layout_; }
  Executor& executor() const { return *executor_; }

  /// Throws unless the sequence can take these tokens.
  void check(const Sequence& sequence, std::span<const Token> tokens) const;
  /// Checks the requests, and gives room for the logits of all in order, as [rows, vocabulary].
  Tensor logits_for(std::span<const Request> requests) const;
  /// Fills that room. If it throws, the sequences have the tokens that they had.
  void feed(std::span<const Request> requests, const Tensor& logits, const RunOptions& options);
  Tensor feed(const Request& request, const RunOptions& options);
  /// The nodes of one step that gives logits for the last of `tokens`, timed over `runs`.
  std::vector<NodeReport> profile(Sequence& empty, size_t tokens, int runs);

 private:
  class Batch;

  /// Adds as many of the sequence's uncached tokens as fit. Logits are wanted from position
  /// `first_wanted` on, which it moves past those that it adds.
  void add_rows(Batch& batch, size_t most_rows, Sequence& sequence, size_t& first_wanted);
  runtime::ExecutionPool::Lease lease(const Batch& batch);
  void run(const Batch& batch, const Tensor& logits, const RunOptions& options);

  size_t vocabulary_size_;
  size_t context_length_;
  size_t short_length_;
  ops::CacheLayout cache_layout_;
  std::shared_ptr<MemoryAccount> memory_ = current_account();
  std::shared_ptr<Executor> executor_;
  runtime::Program program_;
  // One for each small number of rows, so that such steps are planned once, and one for all others.
  std::deque<runtime::ExecutionPool> pools_;
};

struct Sequence {
  explicit Sequence(std::shared_ptr<Engine> owner)
      : engine(std::move(owner)), cache(engine->cache_layout()) {}

  std::shared_ptr<Sequence> copy() const;
  void rewind(size_t length) noexcept;

  std::shared_ptr<Engine> engine;
  std::vector<Token> tokens;
  ops::Cache cache;
  size_t cached = 0;     ///< The leading tokens that are in the cache.
  bool is_long = false;  ///< The cache is that of a sequence beyond the decoder's short length.
  /// What a draft model has read of it, kept for the next text.
  std::shared_ptr<Sequence> draft;
  std::atomic<bool> is_in_use = false;
};

}  // namespace lowbit::language
