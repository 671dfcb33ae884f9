#include "base/memory_account.h"

#include <utility>

#include "base/arithmetic.h"
#include "base/cgroup.h"

namespace lowbit {
namespace {

const std::shared_ptr<MemoryAccount> kNoAccount;
thread_local const std::shared_ptr<MemoryAccount>* current = &kNoAccount;

// The system may grant more than there is, and end the process when it is filled. Reading the
// limits takes a few system calls, which only a large block makes negligible.
void check_against_machine(size_t bytes) {
  constexpr size_t kLeastChecked = size_t{64} << 20;
  if (bytes < kLeastChecked) return;
  if (const size_t usable = usable_memory(); bytes > usable) {
    fail(ErrorCode::limit_exceeded, "out of memory: ", bytes,
         " bytes are needed, but this process can use only ", usable);
  }
}

}  // namespace

void MemoryAccount::charge(size_t bytes) {
  if (parent_) parent_->charge(bytes);
  size_t used = used_.load(std::memory_order_relaxed);
  do {
    if (bytes > limit_ - used) {
      fail(ErrorCode::limit_exceeded, "out of memory: ", bytes, " more bytes are needed, with ",
           used, " in use and a memory limit of ", limit_);
    }
  } while (!used_.compare_exchange_weak(used, used + bytes, std::memory_order_relaxed));
}

void MemoryAccount::refund(size_t bytes) noexcept {
  used_.fetch_sub(bytes, std::memory_order_relaxed);
  if (parent_) parent_->refund(bytes);
}

void MemoryAccount::close() noexcept {
  if (parent_) std::exchange(parent_, nullptr)->refund(used_);
}

const std::shared_ptr<MemoryAccount>& current_account() noexcept { return *current; }

ChargeTo::ChargeTo(std::shared_ptr<MemoryAccount> account) noexcept
    : account_(std::move(account)), outer_(std::exchange(current, &account_)) {}

ChargeTo::~ChargeTo() { current = outer_; }

ChargeTo ChargeTo::parent() noexcept {
  const std::shared_ptr<MemoryAccount>& account = current_account();
  return ChargeTo(account && account->parent() ? account->parent() : account);
}

void charge_memory(size_t bytes) {
  if (current_account()) current_account()->charge(bytes);
}

void check_memory(size_t count, size_t size) {
  const size_t bytes = checked_mul(count, size);
  if (!current_account()) return check_against_machine(bytes);
  current_account()->charge(bytes);
  current_account()->refund(bytes);
}

void check_memory_limit(size_t count, size_t size) {
  if (current_account() && checked_mul(count, size) <= current_account()->limit()) return;
  check_memory(count, size);
}

}  // namespace lowbit
