// The memory account of one call.
#pragma once

#include "base/memory_account.h"

namespace lowbit {

/// This thread's account while it lives. Then it is closed, so that the call's results no longer
/// count against the model.
class CallAccount {
 public:
  explicit CallAccount(const std::shared_ptr<MemoryAccount>& model)
      : account_(std::make_shared<MemoryAccount>(model)), charge_(account_) {}
  CallAccount(const CallAccount&) = delete;
  CallAccount& operator=(const CallAccount&) = delete;
  ~CallAccount() { account_->close(); }

 private:
  std::shared_ptr<MemoryAccount> account_;
  ChargeTo charge_;
};

}  // namespace lowbit
