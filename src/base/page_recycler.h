// Loading a model reads all its weights, and then replaces one after another by a packed copy. A
// new page costs more time than packing what it holds, and the C library's heap may keep freed
// pages for good. So a load takes its large blocks from here: they lie side by side in huge pages,
// packed weights move into the pages of those that were freed, and the rest is given back.
#pragma once

#include <array>
#include <cstddef>

namespace lowbit {

inline constexpr size_t kHugePage = size_t{2} << 20;

/// `size`, rounded up to whole pages.
size_t whole_pages(size_t size);
/// New pages of zeros, huge ones as far as they fit. Null if there is no memory.
std::byte* map_pages(size_t size) noexcept;
/// Any whole pages from `map_pages` or from a recycler, even one that has ended.
void unmap_pages(std::byte* start, size_t size) noexcept;

/// Large blocks are streamed through again and again; huge pages spare the TLB misses. Only those
/// that lie wholly inside the block are advised, so no memory is wasted.
void advise_huge_pages(std::byte* start, size_t size) noexcept;

/// While it lives, this thread's large `AlignedBuffer`s come from it. Sizes are whole pages.
class PageRecycler {
 public:
  PageRecycler() noexcept;
  PageRecycler(const PageRecycler&) = delete;
  PageRecycler& operator=(const PageRecycler&) = delete;
  ~PageRecycler();

  /// This thread's, or null.
  static PageRecycler* current() noexcept;

  /// Pages with unspecified contents. Null if there is no memory.
  std::byte* take(size_t size) noexcept;
  void give_back(std::byte* start, size_t size) noexcept;

 private:
  struct Pages {
    std::byte* start = nullptr;
    size_t size = 0;
  };

  static std::byte* cut(Pages& from, size_t size) noexcept;
  static void release(Pages& pages) noexcept;
  /// The smallest spare run of at least `size` bytes, or null.
  Pages* smallest_spare(size_t size) noexcept;
  void limit_spares() noexcept;

  std::array<Pages, 64> spares_;  // Used before, and so resident.
  Pages fresh_;                   // Never touched.
  size_t grown_ = 0;              // All that was ever cut from fresh pages.
  PageRecycler* outer_;
};

}  // namespace lowbit
