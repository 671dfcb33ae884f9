// The C library's aligned allocation trims each block, so that a freed one is too small to serve
// the same request again. If small blocks then keep it from merging with its neighbours, the heap
// grows without end. So blocks come from plain allocation, in a few sizes, and are aligned here.
#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

#include "base/arithmetic.h"
#include "base/memory_account.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) \
  (static_cast<void>(address), static_cast<void>(size))
#endif

namespace lowbit {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// About what the allocator and a tensor's own fields take, so that countless tiny tensors count.
constexpr size_t kOverhead = 320;

std::byte* aligned(void* address, size_t alignment) {
  return static_cast<std::byte*>(address) + (0 - reinterpret_cast<uintptr_t>(address)) % alignment;
}

void* map_pages(size_t size) {
  void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return block == MAP_FAILED ? nullptr : block;
}

// Large blocks are streamed through again and again; huge pages spare the TLB misses. Only whole
// pages are advised, so no memory is wasted.
void advise_huge_pages([[maybe_unused]] std::byte* data, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  std::byte* first = aligned(data, kHugePage);
  const auto skipped = static_cast<size_t>(first - data);
  if (size < skipped + kHugePage) return;
  madvise(first, (size - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace

size_t size_class(size_t size) {
  return round_up(size, std::max(std::bit_floor(size) / 8, kAlignment));
}

AlignedBuffer::AlignedBuffer(size_t size, Lifetime lifetime) {
  const bool is_mapped = lifetime == Lifetime::lasting && size >= kHugePage;
  const size_t alignment = is_mapped ? kHugePage : kAlignment;
  const size_t block_size = checked_add(is_mapped ? size : size_class(size), alignment);
  const std::shared_ptr<MemoryAccount>& account = current_account();
  if (account) {
    account->charge(size + kOverhead);
  } else {
    check_memory(size, 1);
  }
  void* block = is_mapped ? map_pages(block_size) : operator new(block_size, std::nothrow);
  if (block == nullptr) {
    if (account) account->refund(size + kOverhead);
    fail(ErrorCode::limit_exceeded, "out of memory: could not allocate ", size, " bytes");
  }
  data_ = {aligned(block, alignment), {size, block, is_mapped, account}};
  advise_huge_pages(data(), size);
  if (is_mapped) return;
  // AddressSanitizer would otherwise take the slack at both ends for the buffer's own.
  const auto before = static_cast<size_t>(data() - static_cast<std::byte*>(block));
  ASAN_POISON_MEMORY_REGION(block, before);
  ASAN_POISON_MEMORY_REGION(data() + size, block_size - before - size);
}

AlignedBuffer AlignedBuffer::zeroed(size_t size) {
  AlignedBuffer buffer(size);
  if (!buffer.data_.get_deleter().is_mapped) std::memset(buffer.data(), 0, size);
  return buffer;
}

void AlignedBuffer::Free::operator()(std::byte* /*data*/) const noexcept {
  if (is_mapped) {
    munmap(block, size + kHugePage);
  } else {
    operator delete(block);
  }
  if (account) account->refund(size + kOverhead);
}

}  // namespace lowbit
