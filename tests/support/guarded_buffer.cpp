#include "support/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>

#include "base/arithmetic.h"

namespace lowbit::test {

GuardedBuffer::GuardedBuffer(size_t size, Guard guard) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = round_up(size, page);
  mapping_size_ = usable + 2 * page;
  void* mapping = mmap(nullptr, mapping_size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  mapping_ = static_cast<std::byte*>(mapping);
  mprotect(mapping_ + page, usable, PROT_READ | PROT_WRITE);
  // As floats these bytes are NaN, so a read of memory that nobody wrote shows in the result.
  std::memset(mapping_ + page, 0xFF, usable);
  data_ = mapping_ + page + (guard == Guard::after ? usable - size : 0);
}

GuardedBuffer::~GuardedBuffer() { munmap(mapping_, mapping_size_); }

}  // namespace lowbit::test
