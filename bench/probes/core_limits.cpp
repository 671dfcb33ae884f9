// Loops that run at the limits of one core. They share no code with the kernels that they judge.
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace {

#if defined(__x86_64__)

constexpr double kSums = 12;  // Enough to hide the latency of two multipliers.

// Repeats `instructions` for each \sum, in assembly so that no compiler can shorten it.
#define FOR_EACH_SUM(steps, instructions)                                                      \
  asm volatile("vzeroall\n1:\n.irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions               \
               "\n.endr\ndec %0\njnz 1b\nvzeroupper"                                           \
               : "+r"(steps)                                                                   \
               :                                                                               \
               : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                 "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

#define INTO_SUM(instruction, reg) instruction " %%" reg "14, %%" reg "15, %%" reg "\\sum"

// Without VNNI, the usual loop: it is the shortest for full bytes, though it can saturate.
#define BYTE_PAIRS(reg)                         \
  "vpmaddubsw %%" reg "14, %%" reg "15, %%" reg \
  "13\n"                                        \
  "vpmaddwd %%" reg "12, %%" reg "13, %%" reg   \
  "13\n"                                        \
  "vpaddd %%" reg "13, %%" reg "\\sum, %%" reg "\\sum"

// Each of these returns the multiply-adds of a step on one sum, or 0 for another back end.

int float_loop(std::string_view isa, size_t steps) {
  if (isa == "avx512" || isa == "avx512vnni") {
    FOR_EACH_SUM(steps, INTO_SUM("vfmadd231ps", "zmm"));
    return 16;
  }
  if (isa == "avx2" || isa == "avxvnni") {
    FOR_EACH_SUM(steps, INTO_SUM("vfmadd231ps", "ymm"));
    return 8;
  }
  return 0;
}

int byte_loop(std::string_view isa, size_t steps) {
  if (isa == "avx512vnni") {
    FOR_EACH_SUM(steps, INTO_SUM("vpdpbusd", "zmm"));
    return 64;
  }
  if (isa == "avx512") {
    FOR_EACH_SUM(steps, BYTE_PAIRS("zmm"));
    return 64;
  }
  if (isa == "avxvnni") {
    FOR_EACH_SUM(steps, INTO_SUM("%{vex%} vpdpbusd", "ymm"));
    return 32;
  }
  if (isa == "avx2") {
    FOR_EACH_SUM(steps, BYTE_PAIRS("ymm"));
    return 32;
  }
  return 0;
}

double operations_of_loop(std::string_view isa, std::string_view precision, size_t steps) {
  const int products = precision == "int8" ? byte_loop(isa, steps) : float_loop(isa, steps);
  return 2 * kSums * products * static_cast<double>(steps);
}

#else

double operations_of_loop(std::string_view, std::string_view, size_t) { return 0; }

#endif

}  // namespace

/// Returns the operations that it did: 0 if it has no loop for the back end.
extern "C" [[gnu::visibility("default")]] double multiply_add(const char* isa,
                                                              const char* precision, size_t steps) {
  return operations_of_loop(isa, precision, steps);
}

/// Brings every cache line in. One stream alone would keep too few reads in flight.
extern "C" [[gnu::visibility("default")]] uint64_t read_lines(const uint8_t* bytes, size_t size) {
  constexpr size_t kStreams = 8, kLine = 64;
  const size_t length = size / kStreams;
  uint64_t sum = 0;
  for (size_t offset = 0; offset < length; offset += kLine) {
    for (size_t stream = 0; stream < kStreams; ++stream) sum += bytes[stream * length + offset];
  }
  return sum;
}
