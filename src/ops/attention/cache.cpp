#include "ops/attention/cache.h"

#include <atomic>
#include <cstring>

#include "base/arithmetic.h"

namespace lowbit::ops {

void CacheLayout::add_layer(size_t heads, size_t head_size) {
  const size_t column_bytes = kernels::kPageTokens * (type_ == DType::s8 ? 1 : 2);
  kernels::PageLayout head = {.head_size = head_size,
                              .padded_size = round_up(head_size, kernels::kValueGrain),
                              .values_offset = checked_mul(head_size, column_bytes)};
  head.scales_offset = checked_add(head.values_offset, checked_mul(head.padded_size, column_bytes));
  head.bytes =
      head.scales_offset + (type_ == DType::s8 ? 2 * kernels::kPageTokens * sizeof(float) : 0);
  layers_.push_back({head, page_bytes_});
  page_bytes_ = checked_add(page_bytes_, checked_mul(heads, head.bytes));
}

void Cache::open(size_t begin, size_t end) {
  const size_t bytes = layout_->page_bytes();
  for (size_t number = begin / kernels::kPageTokens; number * kernels::kPageTokens < end;
       ++number) {
    if (number < pages_.size() && pages_[number].use_count() == 1) {
      // A copy on another thread may have read the page just before it let go.
      std::atomic_thread_fence(std::memory_order_acquire);
      continue;
    }
    auto page = std::make_shared<AlignedBuffer>(AlignedBuffer::zeroed(bytes));
    if (number * kernels::kPageTokens < begin) {
      std::memcpy(page->data(), pages_[number]->data(), bytes);
    }
    if (number == pages_.size()) pages_.emplace_back();
    pages_[number] = std::move(page);
  }
}

// One spare page stays, or guesses that fail near a page's end would free and allocate it in turn.
void Cache::shrink(size_t length) noexcept {
  while (pages_.size() > ceil_div(length, kernels::kPageTokens) + 1) pages_.pop_back();
}

}  // namespace lowbit::ops
