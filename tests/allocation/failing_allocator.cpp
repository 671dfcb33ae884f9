#include "allocation/failing_allocator.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> live = 0;
std::atomic<int64_t> total = 0;
std::atomic<int64_t> first_failure = 0;
std::atomic<int64_t> failures = 0;

void* allocate(size_t size, std::align_val_t alignment = std::align_val_t{16}) noexcept {
  const int64_t place = total++ - first_failure;
  if (place >= 0 && place < failures) return nullptr;
  void* data = nullptr;
  if (posix_memalign(&data, static_cast<size_t>(alignment), std::max<size_t>(size, 1)) != 0)
    return nullptr;
  ++live;
  return data;
}

void* or_throw(void* data) { return data != nullptr ? data : throw std::bad_alloc(); }

void release(void* data) noexcept {
  if (data != nullptr) --live;
  std::free(data);
}

}  // namespace

// The forms for arrays call these, or under a sanitizer are all its own.
void* operator new(size_t size) { return or_throw(allocate(size)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return or_throw(allocate(size, alignment));
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return allocate(size); }
void* operator new(size_t size, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size, alignment);
}
void operator delete(void* data) noexcept { release(data); }
void operator delete(void* data, size_t /*size*/) noexcept { release(data); }
void operator delete(void* data, std::align_val_t /*alignment*/) noexcept { release(data); }
void operator delete(void* data, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  release(data);
}

namespace lowbit::test {

int64_t live_allocations() { return live; }
int64_t allocations_so_far() { return total; }

FailingAllocations::FailingAllocations(int64_t spared, int64_t count) {
  first_failure = total + spared;
  failures = count;
}

FailingAllocations::~FailingAllocations() { failures = 0; }

}  // namespace lowbit::test
