#include "kernels/backends.h"

namespace lowbit::kernels {

#define LOWBIT_BACKEND(isa) \
  namespace isa {           \
  extern const Table table; \
  }
#include "kernels/backend_list.inc"
#undef LOWBIT_BACKEND

std::vector<Backend> backends(const CpuFeatures& cpu) {
  std::vector<Backend> all = {{&scalar::table, nullptr, true}};
#if defined(__x86_64__)
  all.push_back({&avx2::table, &scalar::table, cpu.avx2});
  all.push_back({&avxvnni::table, &avx2::table, cpu.avx_vnni});
  all.push_back({&avx512::table, &avx2::table, cpu.avx512});
  all.push_back({&avx512vnni::table, &avx512::table, cpu.avx512_vnni});
#else
  all.push_back({&neon::table, &scalar::table, true});
  all.push_back({&neondot::table, &neon::table, cpu.neon_dot});
  all.push_back({&neoni8mm::table, &neondot::table, cpu.neon_i8mm});
#endif
  return all;
}

}  // namespace lowbit::kernels
