// Keeping a session within its memory limit. Every `AlignedBuffer`, and so every tensor, is charged
// to the account of the thread that makes it before it is allocated, and refunded when it is freed.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace lowbit {

class MemoryAccount {
 public:
  explicit MemoryAccount(size_t limit) : limit_(limit) {}
  /// An account that passes its charges on to `parent`, until it is closed.
  explicit MemoryAccount(std::shared_ptr<MemoryAccount> parent) : parent_(std::move(parent)) {}

  /// Throws `limit_exceeded`, and charges nothing, if the limit would be passed.
  void charge(size_t bytes);
  void refund(size_t bytes) noexcept;
  size_t limit() const noexcept { return parent_ ? parent_->limit() : limit_; }

  const std::shared_ptr<MemoryAccount>& parent() const noexcept { return parent_; }
  /// Refunds to the parent what is still charged. No other thread may be using this account.
  void close() noexcept;

 private:
  std::shared_ptr<MemoryAccount> parent_;
  size_t limit_ = ~size_t{0};
  std::atomic<size_t> used_ = 0;
};

/// Null if nothing limits this thread.
const std::shared_ptr<MemoryAccount>& current_account() noexcept;

/// Makes an account this thread's while it lives.
class ChargeTo {
 public:
  explicit ChargeTo(std::shared_ptr<MemoryAccount> account) noexcept;
  ChargeTo(const ChargeTo&) = delete;
  ChargeTo& operator=(const ChargeTo&) = delete;
  ~ChargeTo();

  /// For memory that outlasts a run: the parent of this thread's account.
  static ChargeTo parent() noexcept;

 private:
  std::shared_ptr<MemoryAccount> account_;
  const std::shared_ptr<MemoryAccount>* outer_;
};

/// Charges this thread's account for good, for what is not kept in an `AlignedBuffer`.
void charge_memory(size_t bytes);

/// Throws unless `count` items of `size` bytes would fit this thread's account or, without one, the
/// machine's memory. Call it before making a `std::vector` whose length a caller can choose freely.
void check_memory(size_t count, size_t size);

/// The same against the whole limit, for memory that may take the place of some that is in use.
void check_memory_limit(size_t count, size_t size);

}  // namespace lowbit
