#include "api/spare_workspace.h"

#include <array>
#include <atomic>
#include <tuple>

namespace lowbit::api {
namespace {

// A larger block is freed: its run takes far longer than allocating it does.
constexpr size_t kLargestSpare = size_t{64} << 20;

// It takes no lock, so a `fork` cannot leave one held. It has no destructor, so plans may run while
// the program exits.
constinit std::array<std::atomic<AlignedBuffer*>, 256> spare_blocks{};

}  // namespace

SpareWorkspace::SpareWorkspace(size_t size) {
  if (size == 0) return;
  for (size_t i = 0; size <= kLargestSpare && !buffer_ && i < spare_blocks.size(); ++i) {
    if (spare_blocks[i].load(std::memory_order_relaxed) == nullptr) continue;
    buffer_.reset(spare_blocks[i].exchange(nullptr));
  }
  if (buffer_ && buffer_->size() >= size) return;
  buffer_.reset();
  buffer_ = std::make_unique<AlignedBuffer>(size <= kLargestSpare ? size_class(size) : size);
}

SpareWorkspace::~SpareWorkspace() {
  if (!buffer_ || buffer_->size() > kLargestSpare) return;
  for (std::atomic<AlignedBuffer*>& place : spare_blocks) {
    AlignedBuffer* empty = nullptr;
    if (!place.compare_exchange_strong(empty, buffer_.get())) continue;
    std::ignore = buffer_.release();
    return;
  }
}

}  // namespace lowbit::api
