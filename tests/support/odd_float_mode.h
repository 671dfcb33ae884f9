#pragma once

#include <cfenv>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lowbit::test {

/// Rounds upward and flushes subnormals to zero, as some callers do.
class OddFloatMode {
 public:
  OddFloatMode() {
    std::fegetenv(&saved_);
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);
#else
    asm volatile("mrs x9, fpcr\n orr x9, x9, #0x1000000\n msr fpcr, x9" : : : "x9", "memory");
#endif
  }
  OddFloatMode(const OddFloatMode&) = delete;
  OddFloatMode& operator=(const OddFloatMode&) = delete;
  ~OddFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace lowbit::test
