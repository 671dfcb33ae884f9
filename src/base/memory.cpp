#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/error.h"

namespace lowbit {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// Weights and arenas are streamed through again and again; huge pages spare the TLB misses. Only
// whole pages are advised, so no memory is wasted.
void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  madvise(data, size / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace

AlignedBuffer::AlignedBuffer(size_t size) : size_(size) {
  const bool huge = size >= kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : kAlignment, std::max<size_t>(size, 1)) != 0) {
    fail(ErrorCode::limit_exceeded, "out of memory: could not allocate ", size, " bytes");
  }
  data_.reset(static_cast<std::byte*>(data));
  if (huge) advise_huge_pages(data, size);
}

AlignedBuffer AlignedBuffer::zeroed(size_t size) {
  AlignedBuffer buffer(size);
  std::memset(buffer.data(), 0, size);
  return buffer;
}

void AlignedBuffer::Free::operator()(std::byte* data) const noexcept { std::free(data); }

}  // namespace lowbit
