// Tokens go through the graph in steps of a bounded number of rows. A step takes the next tokens of
// one sequence after another until it is full.
#include "language/engine.h"

#include <algorithm>
#include <array>

#include "base/call_account.h"
#include "base/thread_pool.h"
#include "runtime/profile.h"

namespace lowbit::language {
namespace {

// Enough to hide the reading of the weights, and few enough for the activations to stay in a cache.
constexpr size_t kMostRows = 256;
constexpr size_t kMostKeptRows = 16;

template <typename T>
Tensor view_of(DType type, const T* data, Shape shape) {
  return Tensor::wrap(const_cast<T*>(data), type, std::move(shape));
}

}  // namespace

/// The inputs of one step.
class Engine::Batch {
 public:
  size_t rows() const { return tokens_.size(); }
  size_t wanted() const { return wanted_.size(); }

  void add(Sequence& sequence, size_t end, size_t first_wanted) {
    pieces_.push_back({&sequence.cache, sequence.cached, end - sequence.cached});
    sequences_.push_back(&sequence);
    for (size_t position = sequence.cached; position < end; ++position) {
      if (position >= first_wanted) wanted_.push_back(std::ssize(tokens_));
      tokens_.push_back(sequence.tokens[position]);
      positions_.push_back(static_cast<int64_t>(position));
      is_long_.push_back(sequence.is_long ? 1 : 0);
    }
    caches_ = pieces_;
  }

  /// In the order of `graph::DecoderInputs`.
  std::array<Tensor, 5> feeds() const {
    const Shape shape = {1, std::ssize(tokens_)};
    return {view_of(DType::s64, tokens_.data(), shape),
            view_of(DType::s64, positions_.data(), shape),
            view_of(DType::boolean, is_long_.data(), shape),
            view_of(DType::s64, wanted_.data(), {std::ssize(wanted_)}),
            view_of(DType::u8, &caches_, {sizeof(ops::CacheBatch)})};
  }

  void mark_cached() const {
    for (size_t i = 0; i < pieces_.size(); ++i) sequences_[i]->cached += pieces_[i].count;
  }

 private:
  std::vector<int64_t> tokens_;
  std::vector<int64_t> positions_;
  std::vector<uint8_t> is_long_;
  std::vector<int64_t> wanted_;
  std::vector<Sequence*> sequences_;
  std::vector<ops::CachedRows> pieces_;
  ops::CacheBatch caches_;
};

std::shared_ptr<Sequence> Sequence::copy() const {
  auto other = std::make_shared<Sequence>(engine);
  other->tokens = tokens;
  other->cache = cache;
  other->cached = cached;
  other->is_long = is_long;
  return other;
}

void Sequence::rewind(size_t length) noexcept {
  tokens.erase(tokens.begin() + static_cast<ptrdiff_t>(length), tokens.end());
  cached = std::min(cached, length);
  cache.shrink(cached);
}

Engine::Engine(graph::Decoder decoder, DType cache_type, std::shared_ptr<Executor> executor)
    : vocabulary_size_(decoder.vocabulary_size),
      context_length_(decoder.context_length),
      short_length_(decoder.short_length > 0 ? decoder.short_length : decoder.context_length),
      cache_layout_(cache_type),
      executor_(std::move(executor)),
      program_(std::move(decoder.graph)) {
  for (const auto [heads, size] : decoder.layers) cache_layout_.add_layer(heads, size);
  for (size_t rows = 0; rows <= kMostKeptRows; ++rows) pools_.emplace_back(program_, *executor_);
}

void Engine::check(const Sequence& sequence, std::span<const Token> tokens) const {
  require(!tokens.empty(), "there are no tokens to feed");
  for (const Token token : tokens) {
    require(token >= 0 && static_cast<size_t>(token) < vocabulary_size_, "token ", token,
            " is out of range: the vocabulary has ", vocabulary_size_);
  }
  if (tokens.size() > context_length_ - sequence.tokens.size()) {
    fail(ErrorCode::limit_exceeded, "the context is full: it holds ", sequence.tokens.size(),
         " of at most ", context_length_, " tokens, and cannot take ", tokens.size(), " more");
  }
}

void Engine::add_rows(Batch& batch, size_t most_rows, Sequence& sequence, size_t& first_wanted) {
  if (const bool is_long = first_wanted >= short_length_; is_long != sequence.is_long) {
    sequence.is_long = is_long;
    sequence.cached = 0;
  }
  const size_t end = std::min({sequence.tokens.size(), sequence.cached + most_rows - batch.rows(),
                               sequence.is_long ? context_length_ : short_length_});
  const ChargeTo model(memory_);
  sequence.cache.open(sequence.cached, end);
  batch.add(sequence, end, first_wanted);
  first_wanted = std::max(first_wanted, end);
}

runtime::ExecutionPool::Lease Engine::lease(const Batch& batch) {
  return pools_[batch.rows() <= kMostKeptRows ? batch.rows() : 0].lease();
}

void Engine::run(const Batch& batch, const Tensor& logits, const RunOptions& options) {
  const CallAccount call(memory_);
  const std::array feeds = batch.feeds();
  const Tensor buffer = logits.reshape({1, logits.shape()[0], logits.shape()[1]});
  const runtime::ExecutionPool::Lease execution = lease(batch);
  for (size_t i = 0; i < feeds.size(); ++i) execution->feed(i, feeds[i]);
  execution->offer(0, buffer);
  execution->run(options);
  if (execution->output(0).raw_data() != buffer.raw_data()) buffer.copy_from(execution->output(0));
  batch.mark_cached();
}

Tensor Engine::logits_for(std::span<const Request> requests) const {
  int64_t rows = 0;
  for (const auto& [sequence, tokens, wanted] : requests) {
    check(*sequence, tokens);
    rows += static_cast<int64_t>(wanted);
  }
  return Tensor::empty(DType::f32, {rows, static_cast<int64_t>(vocabulary_size_)});
}

Tensor Engine::feed(const Request& request, const RunOptions& options) {
  Tensor logits = logits_for({&request, 1});
  feed({&request, 1}, logits, options);
  return logits;
}

void Engine::feed(std::span<const Request> requests, const Tensor& logits,
                  const RunOptions& options) {
  size_t all_rows = 0;
  std::vector<size_t> lengths;
  for (const Request& request : requests) {
    lengths.push_back(request.sequence->tokens.size());
    all_rows += request.tokens.size();
  }
  const size_t most_rows = all_rows <= kMostRows ? kMostRows : even_part(all_rows, kMostRows);
  const SharedExecutor::Caller caller(dynamic_cast<const SharedExecutor*>(executor_.get()));
  try {
    Batch batch;
    int64_t written = 0;
    const auto flush = [&] {
      const auto count = static_cast<int64_t>(batch.wanted());
      run(batch, logits.slice(0, written, written + count), options);
      written += count;
      batch = {};
    };
    for (const auto& [sequence, tokens, wanted] : requests) {
      sequence->tokens.insert(sequence->tokens.end(), tokens.begin(), tokens.end());
      for (size_t next = sequence->tokens.size() - wanted; next < sequence->tokens.size();) {
        add_rows(batch, most_rows, *sequence, next);
        if (batch.rows() == most_rows || next < sequence->tokens.size()) flush();
      }
    }
    if (batch.rows() > 0) flush();
  } catch (...) {
    for (size_t i = 0; i < requests.size(); ++i) requests[i].sequence->rewind(lengths[i]);
    throw;
  }
}

std::vector<NodeReport> Engine::profile(Sequence& empty, size_t tokens, int runs) {
  require(tokens >= 1 && runs >= 0, "cannot profile ", tokens, " tokens ", runs, " times");
  empty.tokens.resize(std::min({tokens, kMostRows, context_length_, short_length_}));
  Batch batch;
  size_t last = empty.tokens.size() - 1;
  add_rows(batch, kMostRows, empty, last);
  const SharedExecutor::Caller caller(dynamic_cast<const SharedExecutor*>(executor_.get()));
  const CallAccount call(memory_);
  const std::array feeds = batch.feeds();
  const runtime::ExecutionPool::Lease execution = lease(batch);
  for (size_t i = 0; i < feeds.size(); ++i) execution->feed(i, feeds[i]);
  if (runs > 0) return runtime::profile(*execution, runs, 0, {});
  execution->plan();
  return execution->report();
}

}  // namespace lowbit::language
