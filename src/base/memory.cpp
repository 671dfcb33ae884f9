#include "base/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "base/arithmetic.h"
#include "base/memory_account.h"

namespace lowbit {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// About what the allocator and a tensor's own fields take, so that countless tiny tensors count.
constexpr size_t kOverhead = 320;

std::align_val_t alignment_for(size_t size) {
  return std::align_val_t{size >= kHugePage ? kHugePage : kAlignment};
}

// Weights and arenas are streamed through again and again; huge pages spare the TLB misses. Only
// whole pages are advised, so no memory is wasted.
void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  madvise(data, size / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace

AlignedBuffer::AlignedBuffer(size_t size) {
  checked_add(size, kHugePage);  // Some allocators round up unchecked.
  const std::shared_ptr<MemoryAccount>& account = current_account();
  if (account) {
    account->charge(size + kOverhead);
  } else {
    check_memory(size, 1);
  }
  void* data = operator new(size, alignment_for(size), std::nothrow);
  if (data == nullptr) {
    if (account) account->refund(size + kOverhead);
    fail(ErrorCode::limit_exceeded, "out of memory: could not allocate ", size, " bytes");
  }
  data_ = {static_cast<std::byte*>(data), {size, account}};
  if (size >= kHugePage) advise_huge_pages(data, size);
}

AlignedBuffer AlignedBuffer::zeroed(size_t size) {
  AlignedBuffer buffer(size);
  std::memset(buffer.data(), 0, size);
  return buffer;
}

void AlignedBuffer::Free::operator()(std::byte* data) const noexcept {
  operator delete(data, alignment_for(size));
  if (account) account->refund(size + kOverhead);
}

}  // namespace lowbit
