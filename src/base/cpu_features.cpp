#include "base/cpu_features.h"

#include <array>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace lowbit {
namespace {

#if defined(__APPLE__)
bool system_reports(const char* feature) {
  int32_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(feature, &value, &size, nullptr, 0) == 0 && value != 0;
}
#endif

#if defined(__x86_64__)

struct CpuidLeaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

CpuidLeaf cpuid(uint32_t leaf, uint32_t subleaf = 0) {
  CpuidLeaf out;
  __get_cpuid_count(leaf, subleaf, &out.eax, &out.ebx, &out.ecx, &out.edx);
  return out;
}

bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

CpuFeatures detect_features() {
  const CpuidLeaf basic = cpuid(1);
  if (!has_all(basic.ecx, bit_OSXSAVE)) return {};
  uint32_t saved_state = 0;
  asm volatile("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  constexpr uint32_t kYmmState = 0x06;
  constexpr uint32_t kZmmState = 0xE6;
#if defined(__APPLE__)
  // macOS begins to save a thread's AVX-512 registers when the thread first uses them.
  if (system_reports("hw.optional.avx512f")) saved_state |= kZmmState;
#endif

  const CpuidLeaf extended = cpuid(7);
  CpuFeatures features;
  features.avx2 = has_all(saved_state, kYmmState) &&
                  has_all(basic.ecx, bit_AVX | bit_FMA | bit_F16C) &&
                  has_all(extended.ebx, bit_AVX2);
  constexpr uint32_t kAvxVnni = 1U << 4;  // Older versions of <cpuid.h> lack it.
  features.avx_vnni = features.avx2 && extended.eax >= 1 && has_all(cpuid(7, 1).eax, kAvxVnni);
  features.avx512 = features.avx2 && has_all(saved_state, kZmmState) &&
                    has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  features.avx512_vnni = features.avx512 && has_all(extended.ecx, bit_AVX512VNNI);
  return features;
}

#elif defined(__linux__)

CpuFeatures detect_features() {
  // The kernel's HWCAP_ASIMDDP and HWCAP2_I8MM, which older C libraries lack.
  const bool dot = (getauxval(AT_HWCAP) & 1U << 20) != 0;
  const bool i8mm = (getauxval(AT_HWCAP2) & 1U << 13) != 0;
  return {.neon_dot = dot, .neon_i8mm = dot && i8mm};
}

#elif defined(__APPLE__)

CpuFeatures detect_features() {
  const bool dot = system_reports("hw.optional.arm.FEAT_DotProd");
  return {.neon_dot = dot, .neon_i8mm = dot && system_reports("hw.optional.arm.FEAT_I8MM")};
}

#else

CpuFeatures detect_features() { return {}; }

#endif

}  // namespace

const CpuFeatures& cpu_features() {
  static const CpuFeatures features = detect_features();
  return features;
}

std::string cpu_name() {
#if defined(__x86_64__)
  constexpr uint32_t kBrandLeaf = 0x80000002;
  const std::array leaves = {cpuid(kBrandLeaf), cpuid(kBrandLeaf + 1), cpuid(kBrandLeaf + 2)};
  std::array<char, sizeof(leaves) + 1> brand{};
  std::memcpy(brand.data(), leaves.data(), sizeof(leaves));
  std::string name = brand.data();
  name.erase(0, name.find_first_not_of(' '));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.empty() ? "x86-64" : name;
#else
  return "AArch64";
#endif
}

}  // namespace lowbit
