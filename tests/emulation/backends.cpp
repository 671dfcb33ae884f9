// Takes the place of src/kernels/backends.cpp, and offers the emulated back end on any CPU.
#include "kernels/backends.h"

namespace lowbit::kernels {

namespace scalar {
extern const Table table;
}
namespace LOWBIT_EMULATED {
extern const Table table;
}

std::vector<Backend> backends(const CpuFeatures& /*cpu*/) {
  return {{&scalar::table, nullptr, true}, {&LOWBIT_EMULATED::table, &scalar::table, true}};
}

}  // namespace lowbit::kernels
