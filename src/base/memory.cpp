// The C library's aligned allocation trims each block, so that a freed one is too small to serve
// the same request again. If small blocks then keep it from merging with its neighbours, the heap
// grows without end. So blocks come from plain allocation, in a few sizes, and are aligned here.
#include "base/memory.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

#include "base/arithmetic.h"
#include "base/memory_account.h"
#include "base/page_recycler.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) \
  (static_cast<void>(address), static_cast<void>(size))
#define ASAN_UNPOISON_MEMORY_REGION ASAN_POISON_MEMORY_REGION
#endif

namespace lowbit {
namespace {

// Rounding a smaller block up to whole pages would waste too much.
constexpr size_t kLeastRecycled = size_t{32} << 10;
// About what the allocator and a tensor's own fields take, so that countless tiny tensors count.
constexpr size_t kOverhead = 320;

std::byte* allocate(size_t size, bool is_mapped) noexcept {
  if (!is_mapped) return static_cast<std::byte*>(operator new(size, std::nothrow));
  PageRecycler* recycler = PageRecycler::current();
  return recycler ? recycler->take(size) : map_pages(size);
}

}  // namespace

size_t size_class(size_t size) {
  return round_up(size, std::max(std::bit_floor(size) / 8, kAlignment));
}

AlignedBuffer::AlignedBuffer(size_t size, Lifetime lifetime) {
  const bool is_mapped = PageRecycler::current()
                             ? size >= kLeastRecycled
                             : lifetime == Lifetime::lasting && size >= kHugePage;
  const size_t block_size =
      is_mapped ? whole_pages(size) : checked_add(size_class(size), kAlignment);
  const std::shared_ptr<MemoryAccount>& account = current_account();
  if (account) {
    account->charge(size + kOverhead);
  } else {
    check_memory(size, 1);
  }
  std::byte* block = allocate(block_size, is_mapped);
  if (block == nullptr) {
    if (account) account->refund(size + kOverhead);
    fail(ErrorCode::limit_exceeded, "out of memory: could not allocate ", size, " bytes");
  }
  const size_t before = (0 - reinterpret_cast<uintptr_t>(block)) % kAlignment;
  data_ = {block + before, {size, block, is_mapped ? block_size : 0, account}};
  if (!is_mapped) advise_huge_pages(data(), size);
  // AddressSanitizer would otherwise take the slack at both ends for the buffer's own.
  ASAN_POISON_MEMORY_REGION(block, before);
  ASAN_POISON_MEMORY_REGION(data() + size, block_size - before - size);
}

AlignedBuffer AlignedBuffer::zeroed(size_t size) {
  AlignedBuffer buffer(size);
  const bool has_new_pages = buffer.data_.get_deleter().mapped_size > 0 && !PageRecycler::current();
  if (!has_new_pages) std::memset(buffer.data(), 0, size);
  return buffer;
}

void AlignedBuffer::Free::operator()(std::byte* /*data*/) const noexcept {
  ASAN_UNPOISON_MEMORY_REGION(block, mapped_size);
  if (mapped_size == 0) {
    operator delete(block);
  } else if (PageRecycler* recycler = PageRecycler::current()) {
    recycler->give_back(block, mapped_size);
  } else {
    unmap_pages(block, mapped_size);
  }
  if (account) account->refund(size + kOverhead);
}

}  // namespace lowbit
