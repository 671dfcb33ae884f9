#include "base/page_recycler.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.h"

namespace lowbit {
namespace {

thread_local PageRecycler* current_recycler = nullptr;

}  // namespace

size_t whole_pages(size_t size) {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return round_up(size, page);
}

std::byte* map_pages(size_t size) noexcept {
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  if (size + slack < size) return nullptr;
  void* block =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  auto* start = static_cast<std::byte*>(block);
  if (slack == 0) return start;
  const size_t skipped = (0 - reinterpret_cast<uintptr_t>(start)) % kHugePage;
  unmap_pages(start, skipped);
  unmap_pages(start + skipped + size, slack - skipped);
  advise_huge_pages(start + skipped, size);
  return start + skipped;
}

void unmap_pages(std::byte* start, size_t size) noexcept {
  if (size > 0) munmap(start, size);
}

void advise_huge_pages([[maybe_unused]] std::byte* start, [[maybe_unused]] size_t size) noexcept {
#ifdef MADV_HUGEPAGE
  const size_t skipped = (0 - reinterpret_cast<uintptr_t>(start)) % kHugePage;
  if (size < skipped + kHugePage) return;
  madvise(start + skipped, (size - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

PageRecycler::PageRecycler() noexcept : outer_(std::exchange(current_recycler, this)) {}

PageRecycler::~PageRecycler() {
  current_recycler = outer_;
  release(fresh_);
  for (Pages& spare : spares_) release(spare);
}

PageRecycler* PageRecycler::current() noexcept { return current_recycler; }

std::byte* PageRecycler::cut(Pages& from, size_t size) noexcept {
  from.size -= size;
  return std::exchange(from.start, from.start + size);
}

void PageRecycler::release(Pages& pages) noexcept {
  unmap_pages(pages.start, std::exchange(pages.size, 0));
}

PageRecycler::Pages* PageRecycler::smallest_spare(size_t size) noexcept {
  Pages* best = nullptr;
  for (Pages& spare : spares_) {
    if (spare.size >= size && (best == nullptr || spare.size < best->size)) best = &spare;
  }
  return best;
}

// Spare pages may yet join their neighbours and be of use, but they count towards the peak.
void PageRecycler::limit_spares() noexcept {
  constexpr size_t kMostSpareBytes = size_t{4} << 20;
  size_t total = 0;
  for (const Pages& spare : spares_) total += spare.size;
  while (total > kMostSpareBytes) {
    Pages& smallest = *smallest_spare(1);
    total -= smallest.size;
    release(smallest);
  }
}

std::byte* PageRecycler::take(size_t size) noexcept {
  if (Pages* spare = smallest_spare(size)) return cut(*spare, size);
  limit_spares();
  if (fresh_.size < size) {
    // Each mapping is about as large as all before it, so that a small model gets no huge page.
    constexpr size_t kMostAhead = 16 * kHugePage;
    const size_t mapped = std::max(size, std::bit_ceil(std::min(grown_, kMostAhead)));
    release(fresh_);
    std::byte* start = map_pages(mapped);
    if (start == nullptr) return nullptr;
    fresh_ = {start, mapped};
  }
  grown_ += size;
  return cut(fresh_, size);
}

void PageRecycler::give_back(std::byte* start, size_t size) noexcept {
  Pages freed = {start, size};
  for (Pages& spare : spares_) {
    const bool is_before = spare.size > 0 && spare.start + spare.size == freed.start;
    if (!is_before && spare.start != freed.start + freed.size) continue;
    if (is_before) freed.start = spare.start;
    freed.size += std::exchange(spare.size, 0);
  }
  Pages& place = *smallest_spare(0);
  release(place);
  place = freed;
}

}  // namespace lowbit
