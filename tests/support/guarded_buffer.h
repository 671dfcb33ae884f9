// Memory that faults on any access just outside it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lowbit::test {

/// Unmapped pages lie on both sides. A buffer rarely fills whole pages, so it touches one of them;
/// a test runs once against each.
enum class Guard : uint8_t { before, after };

class GuardedBuffer {
 public:
  GuardedBuffer(size_t size, Guard guard);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  std::byte* data() const { return data_; }

 private:
  std::byte* mapping_;
  size_t mapping_size_;
  std::byte* data_;
};

}  // namespace lowbit::test
