// The workspaces of runs whose callers bring none.
#pragma once

#include <cstddef>
#include <memory>

#include "base/memory.h"

namespace lowbit::api {

/// Borrows a block from a list that all plans share, and gives it back when it dies. So the list
/// grows with the runs that are under way at once, and not with the number of plans.
class SpareWorkspace {
 public:
  explicit SpareWorkspace(size_t size);
  SpareWorkspace(const SpareWorkspace&) = delete;
  SpareWorkspace& operator=(const SpareWorkspace&) = delete;
  ~SpareWorkspace();

  std::byte* data() const { return buffer_ ? buffer_->data() : nullptr; }

 private:
  std::unique_ptr<AlignedBuffer> buffer_;
};

}  // namespace lowbit::api
