// Results must not depend on the caller's rounding mode or flush-to-zero flags.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lowbit {

/// Puts this thread in the default floating-point mode for a scope, then restores the caller's.
class DefaultFloatMode {
 public:
  DefaultFloatMode() noexcept : saved_(read()) {
    if (differs()) write(kDefault);
  }
  ~DefaultFloatMode() {
    if (differs()) write(saved_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kDefault = 0x1F80;
  static constexpr uint64_t kStatusFlags = 0x3F;
  static uint64_t read() noexcept { return _mm_getcsr(); }
  static void write(uint64_t mode) noexcept {
    const auto value = static_cast<uint32_t>(mode);
    asm volatile("ldmxcsr %0" : : "m"(value) : "memory");
  }
#elif defined(__aarch64__)
  static constexpr uint64_t kDefault = 0;
  static constexpr uint64_t kStatusFlags = 0;
  static uint64_t read() noexcept {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) noexcept {
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  }
#else
#error "lowbit supports x86-64 and AArch64"
#endif

  bool differs() const noexcept { return (saved_ & ~kStatusFlags) != kDefault; }

  uint64_t saved_;
};

}  // namespace lowbit
